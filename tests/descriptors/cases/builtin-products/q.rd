<resource schema="files">
  <table id="main" onDisk="True" mixin="//products#table">
    <column name="seen" type="text"/>
  </table>
  <table id="plain" onDisk="True" mixin="//products#table"><column name="name" type="text"/></table>
  <data id="import">
    <sources pattern="data/*.csv"/>
    <csvGrammar>
      <rowfilter procDef="//products#define">
        <bind key="table">"\schema.main"</bind>
        <bind key="accref">"\schema/" + @name</bind>
        <bind key="path">"https://example.org/" + accref</bind>
        <bind key="fsize">@bytes</bind>
        <bind key="preview">path + ".png"</bind>
        <bind key="embargo">@until or None</bind>
      </rowfilter>
    </csvGrammar>
    <make table="main">
      <rowmaker simplemaps="owner:name">
        <map key="mime">"the mixin's map wins"</map>
        <map key="seen">@prodtblPreview</map>
      </rowmaker>
    </make>
    <make table="plain"/>
  </data>
</resource>
