<!-- IVOA EPN-TAP 2.0: data about the solar system. -->
<resource schema="dc">
  <table id="optional_columns"><columns from="epntap2.csv" where="optional"/></table>

  <mixinDef id="table-2_0">
    <mixinPar key="spatial_frame_type"/>
    <mixinPar key="optional_columns">__NULL__</mixinPar>
    <events>
      <property name="spatial_frame_type">\spatial_frame_type</property>
      <columns from="epntap2.csv" where="standard"/>
      <!-- The frame decides the coordinates' units. A repeated column keeps its first place. -->
      <columns from="epntap2-frames.csv" where="\spatial_frame_type"/>
      <columns from="epntap2.csv" pick="\optional_columns"/>
    </events>
  </mixinDef>

  <STREAM id="_minmax">
    <column name="\basename\+_min" type="double precision" unit="\unit" ucd="\baseucd;stat.min"/>
    <column name="\basename\+_max" type="double precision" unit="\unit" ucd="\baseucd;stat.max"/>
  </STREAM>

  <procDef id="populate-2_0" type="apply">
    <setup>
      <par key="index_" late="True">\rowsMade</par>
      <!-- Late pars can read earlier ones, so the order is DaCHS's. -->
      <pars from="epntap2.csv" late="True" pick="
        target_name time_scale time_refposition instrument_host_name instrument_name target_region
        target_class s_region processing_level"/>
      <pars from="epntap2.csv" late="True" where="later"/>
    </setup>
    <code>
      vars["spatial_frame_type"] = targetTable.tableDef.properties.get("spatial_frame_type")
      vars.update(late_pars)
    </code>
  </procDef>

  <mixinDef id="localfile-2_0">
    <events><columns from="products.csv" pick="accref"/></events>
  </mixinDef>

  <procDef id="populate-localfile-2_0" type="apply">
    <setup><par key="creation_date" late="True">\sourceCDate</par></setup>
    <code>
      vars["creation_date"] = creation_date
      vars["accref"] = vars["prodtblAccref"]
      vars["access_url"] = makeProductLink(vars["prodtblAccref"])
      vars["access_estsize"] = scale(vars["prodtblFsize"], 1 / 1024)
      vars["thumbnail"] = vars["prodtblPreview"]
    </code>
  </procDef>

  <!-- As DaCHS spelt them before EPN-TAP 2.0 was final. -->
  <mixinDef id="table">
    <mixinPar key="spatial_frame_type">none</mixinPar>
    <mixinPar key="optional_columns">__NULL__</mixinPar>
    <mixinPar key="processing_level">__NULL__</mixinPar>
    <mixinPar key="c1unit">__NULL__</mixinPar>
    <mixinPar key="c2unit">__NULL__</mixinPar>
    <mixinPar key="c3unit">__NULL__</mixinPar>
    <mixinPar key="spectralUCD">__NULL__</mixinPar>
    <events>
      <property name="spatial_frame_type">\spatial_frame_type</property>
      <property name="processing_level">\processing_level</property>
      <columns from="epntap2.csv" where="standard"/>
      <columns from="epntap2-frames.csv" where="\spatial_frame_type"/>
      <columns from="epntap2.csv" pick="access_url access_format access_estsize"/>
      <columns from="epntap2.csv" pick="\optional_columns"/>
    </events>
  </mixinDef>

  <procDef id="populate" original="populate-2_0">
    <code>
      _fixed = targetTable.tableDef.properties
      vars["spatial_frame_type"] = _fixed.get("spatial_frame_type")
      vars.update(late_pars)
      if processing_level is None and _fixed.get("processing_level") != "__NULL__":
        vars["processing_level"] = _fixed.get("processing_level")
    </code>
  </procDef>
</resource>
