<resource schema="custom" resdir=".">
  <table id="plates" onDisk="True">
    <param name="site" type="text">unset</param>
    <param name="scale" type="real[]">1 2</param>
    <param name="schema_name" type="text">\schema</param>
    <column name="name" type="text"/>
    <column name="band" type="text"/>
    <column name="stem" type="text"/>
  </table>
  <table id="stars" onDisk="True">
    <column name="plate" type="text"/>
    <column name="position" type="spoint"/>
    <column name="site" type="text"/>
  </table>
  <data id="import">
    <sources pattern="data/*.txt"/>
    <customGrammar module="data/reader" isDispatching="True">
      <sourceFields><code>return {"stem": getFileStem(sourceToken) + data.dd.id}</code></sourceFields>
      <rowfilter><code>
        if "plate" in row:
          @site = rowIter.site
        yield row
      </code></rowfilter>
    </customGrammar>
    <make table="plates" role="plate"><parmaker><map key="site"/></parmaker></make>
    <make table="stars" role="star"/>
  </data>
</resource>
