<resource schema="copies" resdir=".">
  <table id="base" primary="id">
    <column name="id" type="integer" required="True"/>
    <column name="size" type="double precision"><values default="1.5"/></column>
    <column name="quoted/a b" type="text"/>
  </table>
  <table id="wide" original="base" onDisk="True">
    <column name="size" type="integer"/>
    <column original="size" name="again"/>
    <column name="kind" type="text"/>
  </table>
  <table id="picked" onDisk="True" namePath="base">
    <column original="size"/>
    <column original="wide.kind" name="sort"/>
    <column original="id" type="text"/>
  </table>
  <procDef id="shout" type="apply">
    <setup><par key="key"/><par key="ending" alias="suffix">"!"</par></setup>
    <code>vars[key] = vars[key].upper() + ending</code>
  </procDef>
  <rowmaker id="plain" idmaps="*"><var key="again">int(@id) * 2</var></rowmaker>
  <data id="pattern" auto="False">
    <sources>data/none.csv</sources>
    <csvGrammar id="semicolons" delimiter=";">
      <rowfilter><code>
        @kind = @kind.strip()
        yield row
      </code></rowfilter>
    </csvGrammar>
    <make table="wide">
      <rowmaker original="plain">
        <var key="again">@again + 1</var>
        <apply id="first" procDef="shout"><bind key="key">"kind"</bind></apply>
      </rowmaker>
    </make>
  </data>
  <data id="import" original="pattern">
    <sources>data/in.csv</sources>
    <make>
      <table>picked</table>
      <rowmaker simplemaps="sort:kind" idmaps="id">
        <apply original="first"><bind key="suffix">"?"</bind></apply>
        <map key="size">@again / 2</map>
      </rowmaker>
    </make>
  </data>
</resource>
