<resource schema="grammars">
  <table id="main">
    <column name="name" type="text"/>
    <column name="ra" type="double precision"/>
    <column name="remark" type="text"/>
  </table>
  <data id="import">
    <sources>data/in.txt</sources>
    <freeREGrammar ignoreJunk="True" stripTokens="True" rowProduction="(?s)BEGIN.*?END">
      <parseRE><![CDATA[(?sx)
        BEGIN (?P<name>[^\n]*) \s* ra: (?P<ra>[^\n]*) (?P<remark>.*) END]]></parseRE>
    </freeREGrammar>
    <make table="main"/>
  </data>
</resource>
