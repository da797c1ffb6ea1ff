<!-- IVOA Simple Spectral Access 1.1. -->
<resource schema="dc">
  <STREAM id="base_columns">
    <FEED source="//products#tablecols"/>
    <columns from="ssap.csv" where="base"/>
  </STREAM>
  <STREAM id="hcd_fields">
    <FEED source="//products#tablecols"/>
    <columns from="ssap.csv" where="base length"/>
  </STREAM>
  <table id="instance">
    <FEED source="//products#tablecols"/>
    <columns from="ssap.csv"/>
  </table>

  <STREAM id="commonMixinParams">
    <mixinPar key="fluxUnit"/>
    <mixinPar key="spectralUnit"/>
    <mixinPar key="timeSI">__NULL__</mixinPar>
    <mixinPar key="fluxSI">__NULL__</mixinPar>
    <mixinPar key="spectralSI">__NULL__</mixinPar>
    <mixinPar key="spectralUCD">em.wl</mixinPar>
    <mixinPar key="fluxUCD">phot.flux.density;em.wl</mixinPar>
  </STREAM>

  <!-- A collection whose spectra all have one origin, which is given in params. -->
  <mixinDef id="hcd">
    <FEED source="commonMixinParams"/>
    <mixinPar key="fluxCalibration"/>
    <mixinPar key="publisher">\metaString{publisher}</mixinPar>
    <mixinPar key="datasource" alias="dataSource">__NULL__</mixinPar>
    <LOOP listItems="creator instrument creationType reference collection statFluxError sysFluxError
        statSpectError sysSpectError statSpaceError spectralCalibration spectralResolution">
      <events><mixinPar key="\item">__NULL__</mixinPar></events>
    </LOOP>
    <events>
      <FEED source="hcd_fields"/>
      <params from="ssap.csv" where="constant varying space"/>
    </events>
    <feeds><FEED source="//products#prodcolMaps"/></feeds>
  </mixinDef>

  <!-- A mixed collection, which has the origin in columns. -->
  <mixinDef id="mixc">
    <FEED source="commonMixinParams"/>
    <events>
      <FEED source="hcd_fields"/>
      <columns from="ssap.csv" where="varying"/>
      <params from="ssap.csv" where="constant"/>
    </events>
    <feeds><FEED source="//products#prodcolMaps"/></feeds>
  </mixinDef>

  <!-- Any of the standard's columns may be a parameter, whose value is SQL. -->
  <mixinDef id="view" open="True">
    <mixinPar key="sourcetable"/>
    <events passivate="True">
      <FEED source="//ssap#hcd_fields"/>
      <columns from="ssap.csv" where="constant varying space"/>
      <LOOP>
        <codeItems>
          from rowmill.descriptors.builtin import ssap
          yield from ssap.view_columns(rd, "\tablename")
        </codeItems>
        <events><column original="\column"/></events>
      </LOOP>
      <LOOP>
        <codeItems>
          from rowmill.descriptors.builtin import ssap
          yield {"query": ssap.view_query(rd, "\tablename")}
        </codeItems>
        <events><viewStatement>CREATE VIEW \curtable AS \query</viewStatement></events>
      </LOOP>
    </events>
  </mixinDef>

  <mixinDef id="plainlocation">
    <events><columns from="ssap.csv" pick="ssa_location"/></events>
  </mixinDef>
  <mixinDef id="simpleCoverage">
    <events><columns from="ssap.csv" pick="ssa_region"/></events>
  </mixinDef>

  <!-- One spectrum. Its params are filled from its row in the collection, by feedSSAToSDM. -->
  <mixinDef id="sdm-instance" open="True">
    <mixinPar key="ssaTable"/>
    <mixinPar key="spectralUnitOverride">__NULL__</mixinPar>
    <mixinPar key="spectralUCDOverride">__NULL__</mixinPar>
    <mixinPar key="fluxUnitOverride">__NULL__</mixinPar>
    <mixinPar key="fluxUCDOverride">__NULL__</mixinPar>
    <events passivate="True">
      <LOOP>
        <codeItems>
          from rowmill.descriptors.builtin import ssap
          yield from ssap.axes(rd, "\tablename")
        </codeItems>
        <events><column name="\axis" type="double precision" unit="\unit" ucd="\ucd" utype="\utype"/></events>
      </LOOP>
      <LOOP>
        <codeItems>
          from rowmill.descriptors.builtin import ssap
          yield from ssap.fields(rd, "\tablename")
        </codeItems>
        <events><param original="\field" required="False"/></events>
      </LOOP>
    </events>
  </mixinDef>

  <procDef id="setMeta" type="apply">
    <setup>
      <par key="dstitle" late="True"/>
      <par key="creatorDID" late="True">None</par>
      <par key="pubDID" late="True"/>
      <par key="cdate" late="True">None</par>
      <par key="pdate" late="True">_now()</par>
      <LOOP listItems="bandpass cversion targname targclass redshift snr alpha delta aperture dateObs timeExt
          specmid specext specstart specend length">
        <events><par key="\item" late="True">None</par></events>
      </LOOP>
      <code>
        from rowmill.descriptors.builtin import ssap as _ssap

        _spectra, _now = _ssap.Spectra(rd), _ssap.now
      </code>
    </setup>
    <code>
      vars.update(_spectra.described(late_pars))
    </code>
  </procDef>

  <procDef id="setMixcMeta" type="apply">
    <setup>
      <par key="dstype" late="True">"spectrum"</par>
      <par key="publisher" late="True">_ssap.FROM_DESCRIPTOR</par>
      <par key="creator" late="True">_ssap.FROM_DESCRIPTOR</par>
      <par key="collection" late="True">None</par>
      <par key="instrument" late="True">_ssap.FROM_DESCRIPTOR</par>
      <par key="datasource" alias="dataSource" late="True">None</par>
      <par key="creationType" late="True">None</par>
      <par key="reference" late="True">_ssap.FROM_DESCRIPTOR</par>
      <LOOP listItems="binSize fluxStatError spectStatError fluxSysError spectSysError fluxCalib specCalib
          specres">
        <events><par key="\item" late="True">None</par></events>
      </LOOP>
      <code>
        from rowmill.descriptors.builtin import ssap as _ssap

        _spectra = _ssap.Spectra(rd)
      </code>
    </setup>
    <code>
      vars.update(_spectra.mixed(late_pars))
    </code>
  </procDef>

  <procDef id="fill-plainlocation" type="apply">
    <setup>
      <par key="ra" late="True"/>
      <par key="dec" late="True"/>
      <par key="aperture" late="True">None</par>
      <code>from rowmill.descriptors.builtin import ssap as _ssap</code>
    </setup>
    <code>
      vars.update(_ssap.located(ra, dec, aperture and float(aperture) / 2))
    </code>
  </procDef>

  <procDef id="feedSSAToSDM" type="apply">
    <code>
      _source = vars["parser_"].sourceToken
      if not isinstance(_source, dict):
        raise base.DataError("feedSSAToSDM needs a row of the collection as its source, not a file or an item")
      for _name, _value in _source.items():
        targetTable.setParam(_name, _value)
    </code>
  </procDef>

  <!-- These make indexes and services, and change no row. -->
  <STREAM id="obscore-time-index"/>
  <STREAM id="hcd_condDescs"/>
  <STREAM id="atomicCoords"/>
  <STREAM id="makeSpecGroup"/>
</resource>
