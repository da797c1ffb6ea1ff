<resource schema="plates" resdir=".">
  <table id="main" onDisk="True">
    <column name="plate" type="text"/>
    <column name="ra" type="double precision"/>
    <column name="dec" type="double precision"/>
    <column name="iau" type="text"/>
    <column name="started" type="timestamp"/>
    <column name="mjd" type="double precision"/>
    <column name="epoch" type="double precision"/>
    <column name="pm" type="double precision"/>
    <column name="centre" type="spoint"/>
    <column name="outline" type="spoly"/>
    <column name="region" type="text"/>
    <column name="link" type="text"/>
  </table>
  <data id="import">
    <sources>data/plates.csv</sources>
    <csvGrammar/>
    <make table="main">
      <rowmaker idmaps="*">
        <var key="plate">killBlanks(@plate)</var>
        <var key="ra" nullExcs="ValueError">hmsToDeg(@ra, ":")</var>
        <var key="dec">parseWithNull(@dec, dmsToDeg, "")</var>
        <var key="started" nullExcs="ValueError">makeTimestamp(parseDate(@night, "%d.%m.%Y"), parseTime(@start))</var>
        <var key="centre">pgsphere.SPoint.fromDegrees(@ra, @dec)</var>
        <map key="iau" nullExcs="TypeError">makeIAUId("PL J", @ra, @dec, 1)</map>
        <map key="mjd">toMJD(@started)</map>
        <map key="epoch" nullExcs="AttributeError">dateTimeToJYear(@started)</map>
        <map key="pm">scale(parseWithNull(@pm, parseFloat, "-99"), base.computeConversionFactor("mas/yr", "deg/d"))</map>
        <map key="outline">@centre and pgsphere.SCircle(@centre, float(@radius)*DEG).asPoly(6)</map>
        <map key="region" nullExcs="stc.STCSParseError">parseSimpleSTCS(@region).asSTCS("ICRS")</map>
        <map key="link">makeProductLink(\inputRelativePath) + "#" + getFileStem(\fullPath)</map>
      </rowmaker>
    </make>
  </data>
</resource>
