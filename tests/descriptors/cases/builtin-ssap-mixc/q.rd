<resource schema="mixed">
  <meta name="instrument">Echelle</meta>
  <meta name="source">2020Test..1..1A</meta>
  <table id="main" onDisk="True"><mixin fluxUnit="Jy" spectralUnit="nm">//ssap#mixc</mixin></table>
  <table id="raw" onDisk="True" namePath="//ssap#instance">
    <column original="ssa_targname"/>
    <column original="//ssap#instance.ssa_length"/>
    <mixin>//products#table</mixin>
    <mixin>//ssap#plainlocation</mixin>
    <mixin>//ssap#simpleCoverage</mixin>
    <FEED source="//ssap#obscore-time-index"/>
  </table>
  <data id="import">
    <sources>data/log.csv</sources>
    <csvGrammar>
      <rowfilter procDef="//products#define">
        <bind key="table">"\schema.main"</bind>
        <bind key="accref">"\schema/" + @object</bind>
      </rowfilter>
    </csvGrammar>
    <make table="main">
      <rowmaker idmaps="*">
        <apply procDef="//ssap#setMeta">
          <bind key="dstitle">@object</bind>
          <bind key="pubDID">\standardPubDID</bind>
          <bind key="pdate">None</bind>
          <bind key="targname">@object</bind>
          <bind key="length">@points</bind>
          <bind key="specstart">0</bind>
          <bind key="specend">8e-7</bind>
        </apply>
        <apply procDef="//ssap#setMixcMeta">
          <bind key="collection">"survey"</bind>
          <bind key="creationType">"archival"</bind>
          <bind key="dataSource">"survey"</bind>
          <bind key="fluxCalib">"RELATIVE"</bind>
          <bind key="specres">@resolution or None</bind>
          <bind key="binSize">2e-10</bind>
        </apply>
      </rowmaker>
    </make>
    <make table="raw">
      <rowmaker idmaps="*">
        <apply procDef="//ssap#fill-plainlocation">
          <bind key="ra">parseFloat(@ra)</bind>
          <bind key="dec">parseFloat(@dec)</bind>
          <bind key="aperture">0.5</bind>
        </apply>
      </rowmaker>
    </make>
  </data>
</resource>
