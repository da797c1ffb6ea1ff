<resource schema="grammars">
  <table id="main">
    <column name="item" type="text"/>
    <column name="setting" type="text"/>
  </table>
  <data id="import">
    <sources pattern="data/*.cfg"/>
    <keyValueGrammar yieldPairs="True" kvSeparators="\t=" pairSeparators=";\n" commentPattern="//.*"/>
    <make table="main"><rowmaker simplemaps="item:key, setting:value"/></make>
  </data>
</resource>
