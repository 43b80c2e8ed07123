package aws

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
)

var authorizationForm = regexp.MustCompile(
	`^AWS4-HMAC-SHA256 Credential=([^/]+)/(\d{8})/([^/]+)/([^/]+)/aws4_request, ?SignedHeaders=([^,]+), ?Signature=([0-9a-f]{64})$`)

// authenticate verifies Signature Version 4. It returns the key and region that the request claims, valid or not.
func (c *Cloud) authenticate(r *http.Request, body []byte, api API) (Key, string, *Error) {
	parts := authorizationForm.FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		return Key{}, "", forbid("MissingAuthenticationToken", "Request is missing Authentication Token")
	}
	day, region, service, signedHeaders, signature := parts[2], parts[3], parts[4], parts[5], parts[6]
	key, known := c.keys[parts[1]]
	stamp := r.Header.Get("X-Amz-Date")
	signedAt, err := time.Parse("20060102T150405Z", stamp)

	canonical := canonicalRequest(r, signedHeaders, body)
	secret := []byte("AWS4" + key.Secret)
	scope := []string{day, region, service, "aws4_request"}
	for _, part := range scope {
		secret = mac(secret, part)
	}
	expected := hex.EncodeToString(mac(secret, fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", stamp, strings.Join(scope, "/"), sha256.Sum256([]byte(canonical)))))

	var refusal *Error
	switch {
	case !known || key.Token != r.Header.Get("X-Amz-Security-Token"):
		refusal = forbid("InvalidClientTokenId", "The security token included in the request is invalid.")
	case service != api.service() || !strings.HasPrefix(stamp, day) || !hmac.Equal([]byte(signature), []byte(expected)):
		// Like AWS, it quotes the request, session token included.
		refusal = forbid("SignatureDoesNotMatch", "The Canonical String for this request should have been '%s'", canonical)
	case err != nil || time.Since(signedAt).Abs() > 15*time.Minute:
		return key, region, refuse("RequestExpired", "Request has expired.")
	case !key.expires.IsZero() && time.Now().After(key.expires):
		refusal = forbid("ExpiredToken", "The security token included in the request is expired")
	}
	if refusal != nil && api == EC2 {
		refusal = &Error{Status: http.StatusUnauthorized, Code: "AuthFailure", Message: "AWS was not able to validate the provided access credentials"}
	}
	return key, region, refusal
}

func canonicalRequest(r *http.Request, signedHeaders string, body []byte) string {
	lines := []string{r.Method, r.URL.EscapedPath(), strings.ReplaceAll(r.URL.Query().Encode(), "+", "%20")}
	for name := range strings.SplitSeq(signedHeaders, ";") {
		value := strings.Join(r.Header.Values(name), ",")
		if name == "host" {
			value = r.Host
		}
		lines = append(lines, name+":"+strings.Join(strings.Fields(value), " "))
	}
	return strings.Join(append(lines, "", signedHeaders, fmt.Sprintf("%x", sha256.Sum256(body))), "\n")
}

func mac(key []byte, text string) []byte {
	sum := hmac.New(sha256.New, key)
	sum.Write([]byte(text))
	return sum.Sum(nil)
}
