<resource schema="forms" resdir=".">
	<table id="main" onDisk="True">
		<column name="text" type="text"/>
		<column name="total" type="integer"/>
		<column name="large" type="boolean"/>
		<column name="twice" type="integer"/>
		<column name="size" type="bigint"/>
		<column name="place" type="text"/>
		<column name="tag" type="text"/>
	</table>
	<data id="import">
		<property key="tag">of the data</property>
		<sources pattern="data/*.csv"/>
		<csvGrammar>
			<rowfilter>
				<code>
					<!-- a list may be returned, and <b>this</b> is no code -->
					return [dict(row, copy=n, tag="\property{tag}") for n in range(2)]
				</code>
			</rowfilter>
			<ignoreOn><and><keyIs key="copy" value="1" type="integer"/><not><keyIs key="n" value="3"/></not></and></ignoreOn>
		</csvGrammar>
		<make table="main">
			<rowmaker idmaps="text, tag">
				<apply name="sum">
					<setup>
						<par key="start">100</par>
						<par key="n" late="True">int(@n)</par>
						<par key="double" late="True">2 * n</par>
						<code><![CDATA[
							total = start
							def is_large(vars):
								return not int(vars["n"]) < 3 and 1 & 1 == 1
						]]></code>
					</setup>
					<code>global total
						total += double
						result["total"], result["large"] = total, is_large(vars)
						@text = """{}
						\
						{}""".format(@n, targetTable.tableDef.getQName())
						if n &lt; 2:
							return
						@text += "!"
					</code>
				</apply>
				<map key="twice">(result["total"]
					* 2)</map>
				<map key="size">\inputSize</map>
				<map key="place">\rootlessPath + "|" + \lastSourceElements{2} + "|" + \qName + rd_.sourceId</map>
			</rowmaker>
		</make>
	</data>
</resource>
