<!-- IVOA ObsCore 1.1. The mixins enter a table in a server's index, and change no row. -->
<resource schema="ivoa">
  <STREAM id="obscore-columns"><columns from="obscore.csv" where="obscore"/></STREAM>
  <table id="ObsCore"><FEED source="obscore-columns"/></table>
  <table id="emptyobscore"><FEED source="obscore-columns"/></table>

  <mixinDef id="publish" open="True"/>
  <mixinDef id="publishSIAP" open="True"/>
  <mixinDef id="publishSSAPHCD" open="True"/>
  <mixinDef id="publishSSAPMIXC" open="True"/>
  <mixinDef id="publishObscoreLike" open="True"/>
</resource>
