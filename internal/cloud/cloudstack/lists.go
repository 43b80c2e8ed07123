package cloudstack

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/decom/decom/internal/bounded"
)

const (
	// maxPages ends a list whose count never adds up.
	maxPages = 100
	// longestID keeps what is no ID out of the Machine's record.
	longestID = 64
)

func isID(text string) bool { return text != "" && len(text) <= longestID }

// entry is an item of a list. One that does not say what it is could be the very one that is sought.
type entry interface{ identified() bool }

// list returns all pages of a list command. The first request names no page size, since asking for more than
// the server's own is an error; the size of its answer is then the size to ask for.
func list[Item entry](ctx context.Context, api caller, command, itemKey string, params url.Values) ([]Item, error) {
	params = maps.Clone(params)
	refuse := func(why string) ([]Item, error) { return nil, &apiError{command: command, Text: why} }
	var all []Item
	var size int64
	for page := 1; ; page++ {
		fields, err := ask[map[string]json.RawMessage](ctx, api, command, params)
		if err != nil {
			return nil, err
		}
		if size += int64(len(fields[itemKey])); size > largestReply.Bytes() {
			return refuse((&bounded.TooLargeError{What: "the list", Limit: largestReply}).Error())
		}
		items, total, isList := readPage[Item](fields, itemKey)
		switch all = append(all, items...); {
		case !isList:
			return refuse("the reply is not a list")
		case len(all) >= total:
			return all, nil
		case len(items) == 0:
			return refuse("the list has fewer entries than it counts")
		case page == maxPages || page == 1 && total > maxPages*len(items):
			return refuse(fmt.Sprintf("the list of %d entries is longer than decom's limit of %d pages", total, maxPages))
		case page == 1:
			params.Set("pagesize", strconv.Itoa(len(items)))
		}
		params.Set("page", strconv.Itoa(page+1))
	}
}

// readPage is strictest with an empty page, since that is what shows a VM to be gone.
func readPage[Item entry](fields map[string]json.RawMessage, itemKey string) (items []Item, total int, isList bool) {
	if !decodeIfSet(fields["count"], &total) || !decodeIfSet(fields[itemKey], &items) {
		return nil, 0, false
	}
	for key := range fields {
		if len(items) == 0 && key != "count" && key != itemKey {
			return nil, 0, false
		}
	}
	return items, total, total >= 0 && !slices.ContainsFunc(items, func(item Item) bool { return !item.identified() })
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
	return field == nil || string(field) != "null" && json.Unmarshal(field, into) == nil
}
