<!-- One light curve. The mixin's other parameters are for publication. -->
<resource schema="dc">
  <mixinDef id="phot-0" open="True">
    <mixinPar key="phot_unit"/>
    <mixinPar key="phot_ucd"/>
    <events>
      <param name="dataproduct_type" type="text">timeseries</param>
      <param name="dataproduct_subtype" type="text">lightcurve</param>
      <column name="obs_time" type="double precision" unit="d" ucd="time.epoch"/>
      <column name="phot" type="double precision" unit="\phot_unit" ucd="\phot_ucd"/>
    </events>
  </mixinDef>
</resource>
