package cloudstack

import "slices"

// table keeps rows in insertion order, so that pages are stable.
type table[Row any] struct {
	byID map[string]*Row
	rows []*Row
}

func (t *table[Row]) add(id string, row Row) *Row {
	if t.byID == nil {
		t.byID = map[string]*Row{}
	}
	t.byID[id] = &row
	t.rows = append(t.rows, &row)
	return &row
}

// must serves the Go API, where an unknown ID is a mistake in the test.
func (t *table[Row]) must(id string) *Row {
	row := t.byID[id]
	if row == nil {
		panic("cloudstack simulator: no object has ID " + id)
	}
	return row
}

func (t *table[Row]) purge(id string) {
	row := t.must(id)
	delete(t.byID, id)
	t.rows = slices.DeleteFunc(t.rows, func(other *Row) bool { return other == row })
}

// resolve parses an ID parameter as the server does: removed rows are found, purged ones are not.
// An absent parameter gives nil.
func (t *table[Row]) resolve(req *request, name string) (*Row, *Error) {
	id, given := req.params[name]
	if !given {
		return nil, nil
	}
	return t.resolveValue(name, id)
}

func (t *table[Row]) require(req *request, name string) (*Row, *Error) {
	if req.params[name] == "" {
		return nil, missingParameter(req, name)
	}
	return t.resolve(req, name)
}

func (t *table[Row]) resolveValue(name, id string) (*Row, *Error) {
	if row := t.byID[id]; row != nil {
		return row, nil
	}
	return nil, unknownEntity(name, id)
}

func (t *table[Row]) resolveList(req *request, name string) ([]*Row, *Error) {
	var rows []*Row
	for _, id := range req.list(name) {
		row, err := t.resolveValue(name, id)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}
