package cloudstack

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// sign returns the signature of a request. The server builds the same text with Java's URL encoder, which
// differs from Go's in three characters.
func sign(params url.Values, secret string) string {
	asJava := strings.NewReplacer("+", "%20", "%2A", "*", "~", "%7E")
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(params)) {
		pairs = append(pairs, name+"="+asJava.Replace(url.QueryEscape(params.Get(name))))
	}
	mac := hmac.New(sha1.New, []byte(secret))
	mac.Write([]byte(strings.ToLower(strings.Join(pairs, "&"))))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
