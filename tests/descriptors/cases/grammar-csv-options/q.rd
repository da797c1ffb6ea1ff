<resource schema="grammars">
  <table id="main">
    <column name="name" type="text"/>
    <column name="remark" type="text"/>
    <column name="mag" type="text"/>
    <column name="extra" type="text"/>
  </table>
  <data id="import">
    <sources pattern="data/*.csv"/>
    <csvGrammar delimiter=";" strip="True" topIgnoredLines="2" enc="iso-8859-1">
      <mapKeys>name:Object, remark:mag<map dest="mag">V mag</map></mapKeys>
    </csvGrammar>
    <make table="main">
      <rowmaker idmaps="*">
        <map key="extra">"|".join(vars.get("NOTASSIGNED", []))</map>
      </rowmaker>
    </make>
  </data>
</resource>
