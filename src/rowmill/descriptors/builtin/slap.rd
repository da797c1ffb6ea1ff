<!-- IVOA Simple Line Access 1.0. -->
<resource schema="dc">
  <mixinDef id="basic">
    <events><columns from="lines.csv" where="slap"/></events>
  </mixinDef>

  <procDef id="fillBasic" type="apply">
    <setup><pars from="lines.csv" where="slap" late="True"/></setup>
    <code>vars.update(late_pars)</code>
  </procDef>
</resource>
