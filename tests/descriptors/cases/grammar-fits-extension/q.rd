<resource schema="grammars">
  <table id="main">
    <column name="target" type="text"/>
    <column name="observed" type="timestamp"/>
    <column name="gain" type="double precision"/>
    <column name="airmass" type="double precision"/>
    <column name="remark" type="text"/>
    <column name="hdus" type="integer"/>
  </table>
  <data id="import">
    <sources pattern="data/*.fits"/>
    <fitsProdGrammar qnd="False" hdusField="HDUS">
      <mapKeys>target:OBJECT, observed:DATE_OBS</mapKeys>
    </fitsProdGrammar>
    <make table="main">
      <rowmaker idmaps="*">
        <map key="gain" source="ESO DET_X"/>
        <map key="remark">@COMMENT + " " + @header_["COMMENT"][0]</map>
        <map key="hdus">len(@HDUS)</map>
      </rowmaker>
    </make>
  </data>
</resource>
