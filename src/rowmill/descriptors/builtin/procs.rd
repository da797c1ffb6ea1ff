<!-- Procedures that belong to no standard. -->
<resource schema="dc">
  <procDef id="dictMap" type="apply">
    <setup>
      <par key="mapping"/>
      <par key="default">KeyError</par>
      <par key="key"/>
    </setup>
    <code>
      _found = vars[key]
      if _found in mapping:
        vars[key] = mapping[_found]
      elif default is KeyError:
        raise base.ValidationError(f"dictMap has no entry for {_found!r}", key)
      elif default is not base.NotGiven:
        vars[key] = default
    </code>
  </procDef>

  <procDef id="mapValue" type="apply">
    <setup>
      <par key="destination"/>
      <par key="logFailures">False</par>
      <par key="failuresAreNone">False</par>
      <par key="failuresMapThrough">False</par>
      <par key="sourceName"/>
      <par key="value" late="True"/>
      <code>
        from rowmill.descriptors.library import procs as _procs

        _targets = _procs.read_spellings(rd.site, sourceName)
      </code>
    </setup>
    <code>
      _target = _targets.get(str(value).lower())
      if _target is None:
        _problem = f"{sourceName} has no entry for {value!r}"
        if logFailures:
          base.ui.notifyWarning(_problem)
        if not (failuresAreNone or failuresMapThrough):
          raise base.ValidationError(_problem, destination)
        _target = None if failuresAreNone else value
      vars[destination] = _target
    </code>
  </procDef>

  <procDef id="printRow" type="apply">
    <code>
      print({key: value for key, value in vars.items() if key != "parser_"}, file=sys.stderr)
    </code>
  </procDef>

  <procDef id="simpleSelect" type="apply">
    <setup>
      <par key="assignments"/>
      <par key="table"/>
      <par key="column"/>
      <par key="errCol">None</par>
      <par key="val" late="True"/>
      <code>
        from rowmill.descriptors.library import procs as _procs

        _query = _procs.selection(assignments, table, column)
      </code>
    </setup>
    <code>
      vars.update(_procs.first_row(rd.site.session("//procs#simpleSelect"), _query, {"val": val}, errCol))
    </code>
  </procDef>

  <procDef id="fullQuery" type="apply">
    <setup>
      <par key="query"/>
      <par key="errCol">None</par>
      <code>from rowmill.descriptors.library import procs as _procs</code>
    </setup>
    <code>
      vars.update(_procs.first_row(rd.site.session("//procs#fullQuery"), query, vars | late_pars, errCol))
    </code>
  </procDef>

  <procDef id="expandComma" type="rowfilter">
    <setup>
      <par key="srcField"/>
      <par key="destField"/>
    </setup>
    <code>
      for _item in (row[srcField] or "").split(","):
        if _item.strip():
          yield {**row, destField: _item.strip()}
    </code>
  </procDef>

  <procDef id="expandIntegers" type="rowfilter">
    <setup>
      <par key="startName"/>
      <par key="endName"/>
      <par key="indName"/>
    </setup>
    <code>
      try:
        _numbers = range(int(row[startName]), int(row[endName]) + 1)
      except (ValueError, TypeError):
        yield row
      else:
        for _number in _numbers:
          yield {**row, indName: _number}
    </code>
  </procDef>

  <procDef id="expandDates" type="rowfilter">
    <setup>
      <par key="dest">"curTime"</par>
      <par key="start"/>
      <par key="end"/>
      <par key="hrInterval" late="True">24</par>
      <code>from rowmill.descriptors.library import procs as _procs</code>
    </setup>
    <code>
      for _moment in _procs.moments(row, start, end, hrInterval):
        yield {**row, dest: _moment}
    </code>
  </procDef>

  <unsupported id="resolveObject" reason="it asks SIMBAD over the network; put the positions in the input"/>
  <unsupported id="debug" reason="it waits at a debugger's prompt; use //procs#printRow"/>

  <!-- These are for publication, and change no row. -->
  <STREAM id="license-cc0"/>
  <STREAM id="license-cc-by"/>
  <STREAM id="license-cc-by-sa"/>
  <STREAM id="declare-indexes-from"/>
  <STREAM id="rangeCond"/>
  <STREAM id="negatableBoolean"/>
</resource>
