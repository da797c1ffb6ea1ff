<resource schema="nest" resdir=".">
  <macDef name="zero">0.5</macDef>
  <STREAM id="band">
    <doc>A magnitude and its error.</doc>
    <DEFAULTS kind="real" factor="1"/>
    <column name="mag_\band" type="\kind"/>
    <column name="err_\band" type="\kind"/>
    <column name="flag_\band" type="smallint"/>
  </STREAM>
  <STREAM id="fixed"><column name="note" type="text"/><column name="count" type="text"/></STREAM>
  <STREAM id="inner"><column name="via_\aa" type="text"/></STREAM>
  <STREAM id="outer"><FEED source="inner" aa="\bb"/></STREAM>
  <mixinDef id="stamped">
    <mixinPar key="stamp" alias="label"/>
    <mixinPar key="kind">text</mixinPar>
    <events><column name="\stamp\+_of_\tablename" type="\kind"/></events>
    <lateEvents><column name="last" type="integer"><values default="9"/></column></lateEvents>
  </mixinDef>
  <table id="main" onDisk="True">
    <mixin><label>origin</label>stamped</mixin>
    <LOOP source="band" listItems="g r" band="unused" kind="double precision">
      <PRUNE name="^(err|flag)"/>
    </LOOP>
    <FEED source="band"><band>z</band><PRUNE name="flag" type="smallint"/></FEED>
    <FEED source="fixed"><EDIT ref="column[count]" type="integer"/></FEED>
    <FEED source="outer" bb="two" reexpand="True"/>
    <LOOP listItems="x y">
      <events passivate="True">
        <LOOP listItems="1 2" reexpand="True"><events><column name="\item\\item" type="integer"/></events></LOOP>
      </events>
    </LOOP>
    <LOOP>
      <codeItems>
        for column in context.getById("main").columns[:1]:
          yield {"name": column.name.upper()}
      </codeItems>
      <events><column name="copy_\name" type="text"/></events>
    </LOOP>
  </table>
  <STREAM id="literal"><map key="note">"\schema/\\rdId"</map></STREAM>
  <data id="import">
    <sources>data/in.csv</sources>
    <csvGrammar/>
    <make table="main">
      <rowmaker idmaps="*">
        <LFEED source="literal"/>
        <LOOP>
          <csvItems>
            dest, expr
            mag_z, "float(@z) + \zero"
            err_z, "max(0.1, float(@z) / 100)"
          </csvItems>
          <events><map key="\dest">\expr</map></events>
        </LOOP>
        <var key="via_two">\srcstem</var>
      </rowmaker>
    </make>
  </data>
</resource>
