<resource schema="lines">
  <table id="slap" onDisk="True" mixin="//slap#basic"/>
  <table id="line_tap" onDisk="True" mixin="//linetap#table-0"/>
  <table id="curve">
    <mixin timescale="TT" refposition="BARYCENTER" time0="0" filterIdentifier="V" effectiveWavelength="5e-7"
      phot_unit="mag" phot_ucd="phot.mag">//timeseries#phot-0</mixin>
  </table>
  <data id="import">
    <sources>data/lines.csv</sources>
    <csvGrammar/>
    <make table="slap">
      <rowmaker idmaps="*">
        <apply procDef="//slap#fillBasic"><bind key="wavelength">float(@angstrom) * 1e-10</bind></apply>
      </rowmaker>
    </make>
    <make table="line_tap">
      <rowmaker idmaps="*">
        <apply procDef="//linetap#populate-0">
          <bind key="title">@linename</bind>
          <bind key="vacuum_wavelength">@angstrom</bind>
          <bind key="ion_charge">0</bind>
          <bind key="inchi">"InChI=1S/H"</bind>
          <bind key="inchikey">"YZCKVEUIGOORGS-UHFFFAOYSA-N"</bind>
        </apply>
      </rowmaker>
    </make>
    <make table="curve"/>
  </data>
</resource>
