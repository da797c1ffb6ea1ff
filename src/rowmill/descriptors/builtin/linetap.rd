<!-- IVOA LineTAP, as drafted. -->
<resource schema="dc">
  <STREAM id="linetap-columns"><columns from="lines.csv" where="linetap"/></STREAM>

  <mixinDef id="table-0">
    <events><FEED source="linetap-columns"/></events>
  </mixinDef>

  <procDef id="populate-0" type="apply">
    <setup><pars from="lines.csv" where="linetap" late="True"/></setup>
    <code>vars.update(late_pars)</code>
  </procDef>
</resource>
