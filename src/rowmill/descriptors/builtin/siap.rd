<!-- IVOA Simple Image Access 1.0. -->
<resource schema="dc">
  <STREAM id="SIAPbase">
    <FEED source="//products#tablecols"/>
    <columns from="siap.csv" where="base"/>
  </STREAM>

  <mixinDef id="pgs">
    <events>
      <FEED source="SIAPbase"/>
      <columns from="siap.csv" where="pgs"/>
    </events>
    <feeds><FEED source="//products#prodcolMaps"/></feeds>
  </mixinDef>

  <procDef id="computePGS" type="apply">
    <setup>
      <par key="missingIsError">True</par>
      <par key="naxis">"1,2"</par>
      <code>
        from rowmill.descriptors.builtin import siap as _siap

        naxis = _siap.axes(naxis)
      </code>
    </setup>
    <code>
      result.update(_siap.position(vars, naxis, missingIsError))
    </code>
  </procDef>

  <procDef id="setMeta" type="apply">
    <setup>
      <par key="title" late="True">None</par>
      <!-- Without that meta, DaCHS stores the text None. -->
      <par key="instrument" late="True">_instrument</par>
      <par key="dateObs" late="True">None</par>
      <par key="bandpassId" late="True">None</par>
      <par key="bandpassUnit" late="True">"m"</par>
      <par key="bandpassRefval" late="True">None</par>
      <par key="bandpassHi" late="True">None</par>
      <par key="bandpassLo" late="True">None</par>
      <par key="refFrame" late="True">"ICRS"</par>
      <par key="pixflags" late="True">None</par>
      <code>_instrument = str(rd.getMeta("instrument"))</code>
    </setup>
    <code>
      if bandpassUnit != "m":
        raise base.ValidationError(f"wavelengths must be in m, not {bandpassUnit}", "bandpassUnit")
      result.update(
        imageTitle=title, instId=instrument, dateObs=toMJD(dateObs), refFrame=refFrame, pixflags=pixflags,
        bandpassId=bandpassId, bandpassUnit=bandpassUnit, bandpassRefval=bandpassRefval,
        bandpassHi=bandpassHi, bandpassLo=bandpassLo)
    </code>
  </procDef>

  <procDef id="getBandFromFilter" type="apply">
    <setup>
      <par key="sourceCol">None</par>
      <code>from rowmill.descriptors.builtin import siap as _siap</code>
    </setup>
    <code>
      _name = result["bandpassId"] if sourceCol is None else vars[sourceCol]
      if _name in _siap.bands():
        result["bandpassId"], result["bandpassUnit"] = _name, "m"
        result["bandpassLo"], result["bandpassRefval"], result["bandpassHi"] = _siap.bands()[_name]
    </code>
  </procDef>
</resource>
