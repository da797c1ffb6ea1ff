<resource schema="plates">
  <meta name="instrument">Schmidt camera</meta>
  <table id="main" onDisk="True" mixin="//siap#pgs">
    <mixin calibLevel="2" collectionName="'plates'">//obscore#publishSIAP</mixin>
    <FEED source="//scs#splitPosIndex" long="centerAlpha" lat="centerDelta" columns="centerAlpha"/>
  </table>
  <data id="import">
    <sources pattern="data/*.fits"/>
    <fitsProdGrammar>
      <rowfilter procDef="//products#define"><bind key="table">"\schema.main"</bind></rowfilter>
    </fitsProdGrammar>
    <make table="main">
      <rowmaker>
        <apply procDef="//siap#computePGS"><bind key="missingIsError">False</bind></apply>
        <apply procDef="//siap#setMeta">
          <bind key="title">\srcstem</bind>
          <bind key="dateObs">@DATE_OBS</bind>
          <bind key="bandpassId">@FILTER</bind>
          <bind key="bandpassLo">1e-7</bind>
        </apply>
        <apply procDef="//siap#getBandFromFilter"/>
      </rowmaker>
    </make>
  </data>
</resource>
