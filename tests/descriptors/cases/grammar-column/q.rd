<resource schema="grammars">
  <table id="main">
    <column name="id" type="integer"/>
    <column name="flag" type="text"/>
    <column name="name" type="text"/>
    <column name="rest" type="text"/>
  </table>
  <data id="import">
    <sources>data/in.dat</sources>
    <columnGrammar enc="utf-8" commentIntroducer="--" topIgnoredLines="1">
      <colDefs>id: -3 flag:1
        name : 6 - 11</colDefs>
      <col key="flag">4</col>
      <colDefs>rest: 12-</colDefs>
    </columnGrammar>
    <make table="main"/>
  </data>
</resource>
