<resource schema="grammars">
  <table id="main">
    <column name="ra" type="double precision"/>
    <column name="n" type="integer"/>
    <column name="extent" type="text"/>
    <column name="infrared" type="boolean"/>
    <column name="seen" type="timestamp"/>
    <column name="pos" type="spoint"/>
  </table>
  <data id="import">
    <sources pattern="data/*.vot"/>
    <voTableGrammar/>
    <make table="main">
      <rowmaker idmaps="n, seen" simplemaps="ra:RAxdeg, extent:size_, infrared:col_2mxJ">
        <map key="pos">@pos</map>
      </rowmaker>
    </make>
  </data>
</resource>
