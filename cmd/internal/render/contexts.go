package render

// Contexts shows named clusters: a row has the mark of the current one, a name, a cluster id,
// an address and a properties file.
func Contexts(document any, rows [][]string) View {
	return View{Value: document, Text: func(page *Page) {
		for _, row := range rows {
			page.Line("%s\t%s\t%s\t%s\t%s", row[0], row[1], row[2], row[3], row[4])
		}
	}, Table: func(page *Page) {
		if len(rows) == 0 {
			page.Line("There are no contexts; add one with klamm context add.")
			return
		}
		page.Table([]string{"CURRENT", "NAME", "CLUSTER ID", "ADDRESS", "COMMAND CONFIG"}, rows)
	}}
}
