<resource schema="stars">
  <meta name="title">Four bright stars</meta>
  <table id="main" onDisk="True" primary="name" mixin="//scs#q3cindex">
    <column name="name" type="text" required="True" ucd="meta.id;meta.main"/>
    <column name="ra" type="double precision" unit="deg" ucd="pos.eq.ra;meta.main"/>
    <column name="dec" type="double precision" unit="deg" ucd="pos.eq.dec;meta.main"/>
    <column name="vmag" type="real" unit="mag" ucd="phot.mag;em.opt.V"/>
  </table>
  <data id="import">
    <sources pattern="data/*.csv"/>
    <csvGrammar>
      <rowfilter name="tidy">
        <code>
          @name = @name.strip().title()
          yield row
        </code>
      </rowfilter>
    </csvGrammar>
    <make table="main">
      <rowmaker idmaps="*">
        <map key="ra">hmsToDeg(@ra, ":")</map>
        <map key="dec">dmsToDeg(@dec, ":")</map>
      </rowmaker>
    </make>
  </data>
  <service id="cone" allowed="scs.xml"><scsCore queriedTable="main"/></service>
</resource>
