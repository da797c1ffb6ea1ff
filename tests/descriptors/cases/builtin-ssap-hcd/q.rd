<resource schema="spectra">
  <meta name="publisher">An observatory</meta>
  <table id="main" onDisk="True">
    <mixin fluxUnit="Jy" spectralUnit="nm" fluxCalibration="ABSOLUTE" dataSource="pointed"
      spectralResolution="1e-10">//ssap#hcd</mixin>
    <mixin>//ssap#simpleCoverage</mixin>
    <mixin calibLevel="2">//obscore#publishSSAPHCD</mixin>
  </table>
  <table id="spectrum"><mixin ssaTable="main">//ssap#sdm-instance</mixin></table>
  <data id="import">
    <sources pattern="data/*.txt"/>
    <keyValueGrammar>
      <rowfilter procDef="//products#define"><bind key="table">"\schema.main"</bind></rowfilter>
    </keyValueGrammar>
    <make table="main">
      <rowmaker idmaps="ssa_*">
        <apply procDef="//ssap#setMeta">
          <bind key="dstitle">"Spectrum of " + @object</bind>
          <bind key="pubDID">\standardPubDID</bind>
          <bind key="pdate">"2024-05-06"</bind>
          <bind key="targname">@object</bind>
          <bind key="alpha">@ra</bind>
          <bind key="delta">@dec</bind>
          <bind key="aperture">float(@aperture)</bind>
          <bind key="dateObs">@seen</bind>
          <bind key="specstart">@start</bind>
          <bind key="specend">@end</bind>
          <bind key="length">"2048"</bind>
        </apply>
        <!-- DaCHS's own midpoint is wrong unless the spectrum starts at 0. -->
        <map key="ssa_specmid">None</map>
      </rowmaker>
    </make>
  </data>
</resource>
