<!-- Files that a table's rows stand for. DaCHS also lists them in a table of its own; rowmill does not. -->
<resource schema="dc">
  <STREAM id="basicColumns"><columns from="products.csv" where="basic"/></STREAM>
  <STREAM id="tablecols"><columns from="products.csv" where="basic size"/></STREAM>
  <table id="instance"><FEED source="tablecols"/></table>
  <table id="products"><columns from="products.csv" where="basic system"/></table>

  <STREAM id="prodcolMaps">
    <map key="accref" source="prodtblAccref"/>
    <map key="owner" source="prodtblOwner"/>
    <map key="embargo" source="prodtblEmbargo"/>
    <map key="mime" source="prodtblMime"/>
    <map key="accsize" source="prodtblFsize"/>
  </STREAM>
  <STREAM id="productsMake"/>

  <mixinDef id="table">
    <events><FEED source="tablecols"/></events>
    <feeds><FEED source="prodcolMaps"/></feeds>
  </mixinDef>

  <procDef id="define" type="rowfilter">
    <setup>
      <par key="table"/>
      <par key="accref" late="True">_safe_path(rowIter.sourceToken)</par>
      <par key="owner" late="True">None</par>
      <par key="embargo" late="True">None</par>
      <par key="path" late="True">_path(rowIter.sourceToken)</par>
      <par key="fsize" late="True">_size(rowIter.sourceToken)</par>
      <par key="mime" late="True">"image/fits"</par>
      <par key="preview" late="True">"AUTO"</par>
      <par key="preview_mime" late="True">None</par>
      <par key="datalink" late="True">None</par>
      <code>
        from functools import lru_cache as _cache

        # Once for each source, not for each record.
        _safe_path = _cache(1)(lambda source: getInputsRelativePath(source, liberalChars=False))
        _path = _cache(1)(getInputsRelativePath)
        _size = _cache(1)(os.path.getsize)
      </code>
    </setup>
    <code>
      row["prodtblTable"] = table
      row["prodtblAccref"] = accref
      row["prodtblOwner"] = owner
      row["prodtblEmbargo"] = embargo
      row["prodtblPath"] = path
      row["prodtblFsize"] = fsize
      row["prodtblMime"] = mime
      row["prodtblPreview"] = preview
      row["prodtblPreviewMime"] = preview_mime
      row["prodtblDatalink"] = datalink
      yield row
    </code>
  </procDef>
</resource>
