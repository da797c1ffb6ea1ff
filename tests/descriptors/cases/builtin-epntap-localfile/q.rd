<resource schema="maps">
  <table id="epn_core" onDisk="True">
    <column name="first_column" type="integer"/>
    <mixin spatial_frame_type="body" optional_columns="access_url access_estsize">//epntap2#table-2_0</mixin>
    <mixin>//epntap2#localfile-2_0</mixin>
    <column name="processing_level" type="text"/>
  </table>
  <data id="import">
    <sources pattern="data/*.lbl"/>
    <keyValueGrammar>
      <rowfilter procDef="//products#define"><bind key="table">"\schema.epn_core"</bind></rowfilter>
    </keyValueGrammar>
    <make table="epn_core">
      <rowmaker idmaps="*">
        <apply procDef="//epntap2#populate-2_0">
          <bind key="granule_uid">\srcstem</bind>
          <bind key="granule_gid">"labels"</bind>
          <bind key="obs_id">@ID</bind>
          <bind key="target_name">@TARGET</bind>
          <bind key="instrument_host_name">"Orbiter"</bind>
        </apply>
        <apply procDef="//epntap2#populate-localfile-2_0"><bind key="creation_date">@MADE</bind></apply>
      </rowmaker>
    </make>
  </data>
</resource>
