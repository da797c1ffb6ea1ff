<resource schema="grammars">
  <table id="main">
    <column name="a" type="integer"/>
    <column name="b" type="text"/>
  </table>
  <data id="import">
    <sources>data/in.gz</sources>
    <reGrammar gunzip="True" preFilter="false" names="a, b"/>
    <make table="main"/>
  </data>
</resource>
