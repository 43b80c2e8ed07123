package cloudstack

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"strconv"
)

// maxPages ends a list whose count never adds up.
const maxPages = 1000

// list returns all pages of a list command. The first request names no page size, since asking for more than
// the server's own is an error; the size of its answer is then the size to ask for.
func list[Item any](ctx context.Context, api caller, command, itemKey string, params url.Values) ([]Item, error) {
	params = maps.Clone(params)
	var all []Item
	for page := 1; page <= maxPages; page++ {
		fields, err := ask[map[string]json.RawMessage](ctx, api, command, params)
		if err != nil {
			return nil, err
		}
		var total int
		var items []Item
		if !decodeIfSet(fields["count"], &total) || !decodeIfSet(fields[itemKey], &items) {
			return nil, &apiError{command: command, Text: "the reply is not a list"}
		}
		if all = append(all, items...); len(all) >= total {
			return all, nil
		}
		if len(items) == 0 {
			break
		}
		if page == 1 {
			params.Set("pagesize", strconv.Itoa(len(items)))
		}
		params.Set("page", strconv.Itoa(page+1))
	}
	return nil, &apiError{command: command, Text: "the list has fewer entries than it counts"}
}

// ask sends a command and decodes its reply.
func ask[Reply any](ctx context.Context, api caller, command string, params url.Values) (reply Reply, err error) {
	value, err := api.call(ctx, command, params)
	if err == nil && json.Unmarshal(value, &reply) != nil {
		err = &apiError{command: command, Text: "the reply has an unexpected form"}
	}
	return reply, err
}

func decodeIfSet[Value any](field json.RawMessage, into *Value) bool {
	return field == nil || json.Unmarshal(field, into) == nil
}
