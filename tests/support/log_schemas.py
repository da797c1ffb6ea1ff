"""Small log schemas, as mappings and as Sentinel workbooks."""

import xlsxwriter

VERSION = {"name": "log_version", "type": "string", "version_key": True}


def field(name, type="string", **settings):
    return {"name": name, "type": type, **settings}


def log_schema(*headers, **settings):
    header = [VERSION, field("page"), field("action"), *headers]
    return {"id": "Shop", "version": "1", "log_key": ["page", "action"], "header": header} | settings


def rows(text):
    return [[cell.strip() for cell in line.split("|")] for line in text.strip().splitlines()]


FORMAT_2 = {
    "#define": """
        #start
        #version | #id     | #format | #poc
        16.03.15 | My Shop | HM      | client
        #end""",
    "#infra": """
        #start_encryptFields
        #key
        device_id
        #end_encryptFields

        #start_systemHeader
        #fieldCategory | #key | #type | #length | #nullableYN | #description | #rule | #android | #web
        header | base_time | string | 17 | N | Device clock | df(yyyyMMddHHmmssSSS) | v | v
        header | log_version #versionKey | string | | N
        header | device_id | string | | Y | | | v
        #end_systemHeader""",
    "#dictionary": """
        #start
        #fieldCategory | #key | 필드 #type | #length | #nullableYN | #description | #rule | Owner
        header | page_id | string | | N | | | Kim
        header | action_id | string | | Y
        header | source | fixed string(3) | | Y | | CODE(source)
        body | keyword | string | ~20 | N | What was typed
        body | product_id | int | | N
        body | user | json | | Y
        json_child | user.pets[*].name | string | 1~ | N
        #end""",
    "#layout": """
        #start
        #logKey |             | #incaseHeader | #body
        page_id | action_id   | source
        /search |             | in(web)       | keyword
        /search | tap.product |               | user | | product_id => >0
        #end""",
    "#code": """
        #start
        #key   | #value | #description
        source | web    | The site
        source | app
        #end""",
}

FORMAT_1 = {
    "#define": "#start\n#version | #id | #format\n15.06.23 | Old | HM\n#end",
    "#dictionary": """
        #start
        #key | #type | #description | #rule | #encryptionYN
        log_time | string | | dateformat(log_time,'yyyyMMddHHmmss')
        log_version #version_key | string | | required(log_version)
        page_id #action_key | string | | #bypass
        action_id #action_key | string | | #bypass
        mdn | string | Phone | required(mdn) | Y
        poc | string | | poc in code['poc']
        counts | list<int> | | list(counts){value -> value >= 0}
        #end""",
    "#layout": """
        #start
        #action           | #header  |             |         |           |         | #body
        page_id:action_id | log_time | log_version | page_id | action_id | mdn
        /main:tap         | log_time | log_version | page_id | action_id | mdn     | poc | counts
        /main:            | log_time | log_version | page_id |           |         | poc
        :ERROR            | log_time | log_version |         | action_id | #bypass
        #end""",
    "#maplist": "#start\n#key | #value | #description\npoc | 01 | App\n#end",
}


def workbook(tabs, *, top=0, left=0, edit=None, name="schema.xlsx"):
    """`edit(book)` may then change any cell."""
    with xlsxwriter.Workbook(name, {"default_date_format": "yy.mm.dd"}) as book:
        for title, text in tabs.items():
            sheet = book.add_worksheet(title)
            for row, cells in enumerate(rows(text), top):
                for column, cell in enumerate(cells, left):
                    if cell:
                        sheet.write_string(row, column, cell)
        if edit:
            edit(book)
    return name


def changed(tabs, title, old, new):
    assert old in tabs[title]
    return tabs | {title: tabs[title].replace(old, new)}
