<resource schema="grammars">
  <table id="main">
    <column name="id" type="integer"/>
    <column name="name" type="text"/>
    <column name="mag" type="double precision"/>
    <column name="good" type="boolean"/>
    <column name="shown" type="text"/>
    <column name="scaled" type="double precision"/>
    <column name="summed" type="double precision"/>
    <column name="inverse" type="double precision"/>
    <column name="product" type="bigint"/>
  </table>
  <data id="import">
    <sources>data/in.fits.gz</sources>
    <fitsTableGrammar hdu="2" lowerKeys="True" nanIsNULL="True"/>
    <make table="main">
      <rowmaker idmaps="id, name, mag">
        <map key="good">bool(@good)</map>
        <map key="shown">"%s %s" % (@err, @err == 0.7)</map>
        <map key="scaled">float(@err * 1e-3)</map>
        <map key="summed">float((@err * @err + -@err) / 3)</map>
        <map key="inverse">float(1 / @err)</map>
        <map key="product">int(@big * 100000)</map>
      </rowmaker>
    </make>
  </data>
</resource>
