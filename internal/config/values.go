package config

import (
	"errors"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

// longestName leaves room for the prefixes of IDs that are made from a name, within Temporal's 1000 bytes.
const longestName = 255

// field stores a setting's text. Its errors have no subject, so that the caller can put the setting and its value
// before them.
type field struct {
	// kind is the type that help shows.
	kind string
	set  func(string) error
}

func typed[Value any](kind string, into *Value, parse func(string) (Value, error)) field {
	return field{kind: kind, set: func(text string) (err error) {
		*into, err = parse(text)
		return err
	}}
}

func text[Value any](into *Value, parse func(string) (Value, error)) field {
	return typed("string", into, parse)
}

func optional(into *string, parse func(string) (string, error)) field {
	return text(into, func(text string) (string, error) {
		if text == "" {
			return "", nil
		}
		return parse(text)
	})
}

func namespaceName(text string) (string, error) {
	if len(validation.IsDNS1123Label(text)) > 0 {
		return "", errors.New("is not the name of a namespace. Fix: use at most 63 lower-case letters, digits and hyphens")
	}
	return text, nil
}

func secretNames(text string) (names []string, _ error) {
	for name := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, errors.New("is not a list of Secrets' names. Fix: write only names, with commas between them; a receiver's URL belongs in its Secret")
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

func webAddress(text string) (string, error) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "https" && address.Scheme != "http" || address.Host == "" || address.User != nil || strings.ContainsAny(text, "?# ") {
		return "", errors.New("is not the address of a UI. Fix: write a URL with no user and no query, such as https://temporal.example")
	}
	return text, nil
}

func temporalName(text string) (string, error) {
	switch {
	case text == "":
		return "", errors.New("may not be empty. Fix: give a name, or leave the setting out")
	case len(text) > longestName || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", errors.New("is not a name. Fix: use at most 255 printable characters")
	}
	return text, nil
}

func temporalAddress(text string) (string, error) {
	if strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://") || strings.ContainsFunc(text, unicode.IsSpace) {
		return "", errors.New("is not a gRPC address. Fix: write host:port, such as temporal.example:7233")
	}
	return text, nil
}

func imageName(text string) (string, error) {
	if text == "" || strings.Contains(text, "://") || strings.ContainsFunc(text, unicode.IsSpace) {
		return "", errors.New("is not an image. Fix: write REPOSITORY:TAG or REPOSITORY@DIGEST, as in a Pod")
	}
	return text, nil
}

func listenAddress(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", errors.New("is not an address to listen on. Fix: write host:port or :port, such as 127.0.0.1:8080")
	}
	return text, nil
}

func logLevel(text string) (level slog.Level, _ error) {
	if level.UnmarshalText([]byte(text)) != nil {
		return level, errors.New("is not a level. Fix: write debug, info, warn or error")
	}
	return level, nil
}

func logFormat(text string) (LogFormat, error) {
	format := LogFormat(strings.ToLower(text))
	if format != LogText && format != LogJSON {
		return "", errors.New("is not a format. Fix: write text or json")
	}
	return format, nil
}

func boolean(text string) (bool, error) {
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New("is not a switch's value. Fix: write true or false")
	}
	return value, nil
}

func rebootLimit(text string) (int, error) {
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > 100 {
		return 0, errors.New("must be from 1 to 100. Fix: write a whole number; for no reboots, set maxReboots: 0 in the policy")
	}
	return limit, nil
}

func duration(text string, allowed func(time.Duration) bool, rule string) (time.Duration, error) {
	const fix = ". Fix: write a number with the unit s, m or h, such as 90s or 1h30m"
	d, err := time.ParseDuration(text)
	switch {
	case err != nil:
		return 0, errors.New("is not a duration" + fix)
	case !allowed(d):
		return 0, errors.New("must be " + rule + fix)
	}
	return d, nil
}

func positive(text string) (time.Duration, error) {
	return duration(text, func(d time.Duration) bool { return d > 0 }, "longer than zero")
}

func notNegative(text string) (time.Duration, error) {
	return duration(text, func(d time.Duration) bool { return d >= 0 }, "zero or longer")
}

func atLeastASecond(text string) (time.Duration, error) {
	return duration(text, func(d time.Duration) bool { return d >= time.Second }, "at least 1s")
}

func secondsOrNever(text string) (time.Duration, error) {
	return duration(text, func(d time.Duration) bool { return d == 0 || d >= time.Second }, "at least 1s, or 0s for never")
}
