<!-- IVOA Simple Image Access 2.0, whose columns are ObsCore's. DaCHS has these only after version 2.7.
  The procs set both vars and result, so that they work with and without idmaps. -->
<resource schema="dc">
  <mixinDef id="pgs">
    <mixinPar key="have_bandpass_id">False</mixinPar>
    <events>
      <FEED source="//products#tablecols"/>
      <columns from="obscore.csv" where="obscore bandpass-\have_bandpass_id"/>
    </events>
    <feeds><FEED source="//products#prodcolMaps"/></feeds>
  </mixinDef>

  <procDef id="computePGS" original="//siap#computePGS">
    <code>
      _found = _siap.obscore_position(vars, naxis, missingIsError)
      vars.update(_found)
      result.update(_found)
    </code>
  </procDef>

  <procDef id="setMeta" type="apply">
    <setup>
      <par key="dateObs" late="True">None</par>
      <pars from="obscore.csv" late="True"/>
      <code>
        from rowmill.descriptors.builtin import siap as _siap

        _columns = [each.name for each in base.resolveCrossId("//obscore#ObsCore")] + ["bandpassId"]
        _fixed = {"dataproduct_type": "image", "calib_level": 2, "instrument_name": rd.getMeta("instrument"),
          "facility_name": rd.getMeta("facility")}
      </code>
    </setup>
    <code>
      _accref = vars["prodtblAccref"]
      _defaults = _fixed | _siap.obscore_times(dateObs, late_pars.get("t_exptime", vars.get("t_exptime"))) | {
        "obs_id": _accref, "obs_publisher_did": getStandardPubDID(_accref),
        "access_url": makeProductLink(_accref), "access_format": vars["prodtblMime"],
        "access_estsize": vars["prodtblFsize"] and int(vars["prodtblFsize"]) // 1024}
      for _name in _columns:
        if _name in late_pars:
          vars[_name] = late_pars[_name]
        elif vars.get(_name) is None:
          vars[_name] = _defaults.get(_name)
        if _name in targetTable.tableDef:
          result[_name] = vars[_name]
    </code>
  </procDef>

  <procDef id="getBandFromFilter" original="//siap#getBandFromFilter">
    <code>
      _name = vars[sourceCol or "bandpassId"]
      if _name in _siap.bands():
        vars["em_min"], _, vars["em_max"] = result["em_min"], _, result["em_max"] = _siap.bands()[_name]
    </code>
  </procDef>

  <STREAM id="parameters"/>
</resource>
