<resource schema="general">
  <FEED source="//procs#license-cc0" what="this table"/>
  <table id="main">
    <column name="tag" type="text"/>
    <column name="night" type="integer"/>
    <column name="kind" type="text"/>
    <column name="grade" type="text"/>
    <column name="site" type="text"/>
    <column name="site_or_null" type="text"/>
  </table>
  <data id="import">
    <sources>data/runs.csv</sources>
    <csvGrammar>
      <rowfilter procDef="//procs#expandComma">
        <bind key="srcField">"tags"</bind><bind key="destField">"tag"</bind>
      </rowfilter>
      <rowfilter procDef="//procs#expandIntegers">
        <bind key="startName">"from"</bind><bind key="endName">"to"</bind><bind key="indName">"night"</bind>
      </rowfilter>
    </csvGrammar>
    <make table="main">
      <rowmaker idmaps="*">
        <apply procDef="//procs#dictMap">
          <bind key="key">"kind"</bind>
          <bind key="mapping">{"s": "star"}</bind>
          <bind key="default">base.NotGiven</bind>
        </apply>
        <apply procDef="//procs#dictMap">
          <bind key="key">"grade"</bind>
          <bind key="mapping">{"1": "good"}</bind>
          <bind key="default">None</bind>
        </apply>
        <apply procDef="//procs#mapValue">
          <bind key="destination">"site"</bind>
          <bind key="value">@place</bind>
          <bind key="sourceName">"general/data/sites.map"</bind>
          <bind key="failuresMapThrough">True</bind>
        </apply>
        <apply procDef="//procs#mapValue">
          <bind key="destination">"site_or_null"</bind>
          <bind key="value">@place</bind>
          <bind key="sourceName">"general/data/sites.map"</bind>
          <bind key="failuresAreNone">True</bind>
        </apply>
      </rowmaker>
    </make>
  </data>
</resource>
