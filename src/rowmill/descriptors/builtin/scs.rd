<!-- IVOA Simple Cone Search. These make indexes and services, and change no row. -->
<resource schema="dc">
  <mixinDef id="q3cindex" open="True"/>
  <mixinDef id="pgs-pos-index" open="True"/>
  <STREAM id="q3cIndexDef"/>
  <STREAM id="spoint-index-def"/>
  <STREAM id="splitPosIndex"/>
  <STREAM id="makeSpointCD"/>
  <STREAM id="coreDescs"/>
</resource>
