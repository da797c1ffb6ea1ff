<resource schema="grammars">
  <table id="main">
    <column name="origin" type="text"/>
    <column name="word" type="text"/>
    <column name="n" type="integer"/>
  </table>
  <data id="import">
    <sources pattern="data/*.gz" recurse="True">
      <pattern>data/none-*.gz</pattern>
      <ignoreSources pattern="*/old/*" fromfile="data/ignored.txt"/>
    </sources>
    <csvGrammar preFilter="gzip -dc | tr a-z A-Z" names="word, n">
      <sourceFields><code>return {"origin": getInputsRelativePath(sourceToken)}</code></sourceFields>
    </csvGrammar>
    <make table="main"/>
  </data>
</resource>
