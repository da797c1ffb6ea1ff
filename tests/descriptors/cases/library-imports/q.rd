<resource schema="runs" resdir=".">
  <meta name="title">Spectrograph runs</meta>
  <table id="main" onDisk="True">
    <column name="line" type="integer"/>
    <column name="name" type="text"/>
    <column name="low" type="double precision" unit="m"/>
    <column name="high" type="double precision" unit="m"/>
    <column name="start" type="text"/>
    <column name="about" type="text"/>
  </table>
  <data id="import">
    <sources>data/runs.txt</sources>
    <customGrammar module="res/runs"/>
    <make table="main">
      <rowmaker idmaps="*">
        <apply name="describe">
          <setup imports="gavo.api, gavo.protocols.products"/>
          <code>
            @about = "|".join([
              base.getMetaText(api.getRD("\rdId"), "title"),
              base.getMetaText(base.caches.getRD("\rdId"), "absent", "none"),
              base.resolveCrossId("\rdId#main").id,
              api.getReferencedElement("\rdId#main.low").unit,
              products.quoteProductKey(@name + " run")])
          </code>
        </apply>
      </rowmaker>
    </make>
  </data>
</resource>
