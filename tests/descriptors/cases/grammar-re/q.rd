<resource schema="grammars">
  <table id="main">
    <column name="id" type="integer"/>
    <column name="name" type="text"/>
    <column name="flux" type="double precision"/>
  </table>
  <data id="import">
    <sources>data/in.txt</sources>
    <reGrammar names="\colNames{main}" topIgnoredLines="1" recordSep=";" fieldSep="\s*,\s*"
        commentPat="(?s)/\*.*?\*/" stopPat="\s*END" recordCleaner="(?s)\((.*)\)" lax="True"/>
    <make table="main"/>
  </data>
</resource>
