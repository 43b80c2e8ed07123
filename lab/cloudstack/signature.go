package cloudstack

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
)

const timestampLayout = "2006-01-02T15:04:05-0700"

// signature rebuilds the signed string from decoded values. Names are sorted as sent, before lower-casing.
func signature(form url.Values, secret string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(form)) {
		if !strings.EqualFold(name, "signature") {
			pairs = append(pairs, name+"="+javaEscape(form.Get(name)))
		}
	}
	mac := hmac.New(sha1.New, []byte(secret))
	mac.Write([]byte(strings.ToLower(strings.Join(pairs, "&"))))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func javaEscape(value string) string {
	const kept = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789.-_*"
	var escaped strings.Builder
	for _, b := range []byte(value) {
		if strings.IndexByte(kept, b) >= 0 {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", b)
		}
	}
	return escaped.String()
}

func authentic(form url.Values, params Params, secret string) bool {
	if params["signatureversion"] == "3" && !inFuture(params["expires"]) {
		return false
	}
	return hmac.Equal([]byte(params["signature"]), []byte(signature(form, secret)))
}

func inFuture(timestamp string) bool {
	for _, layout := range []string{time.RFC3339, timestampLayout} {
		if at, err := time.Parse(layout, timestamp); err == nil {
			return at.After(time.Now())
		}
	}
	return false
}
