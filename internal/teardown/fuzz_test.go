package teardown

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzRecord(f *testing.F) {
	for _, text := range []string{
		"", "null", "{}", "[]", versionOne, versionOne[:100], `{"version":2}`, strings.Repeat("[", 256<<10),
		`{"version":1,"uid":"other","open":"deletion","inventory":{"pastNoReturn":true},"lastReboot":"2030-01-01T12:00:00Z"}`,
		`{"version":1,"uid":"uid-b","inventory":{"instance":{"detail":{"a": "<"}}},"served":[]}`,
		`{"version":1,"uid":"uid-b","released":"2030-01-01T12:00:00+24:00"}`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		record, err := ParseRecord(text, "uid-b")
		if err != nil {
			require.Equal(t, Record{Version: 1, UID: "uid-b"}, record)
			require.Less(t, len(err.Error()), 200)
			return
		}
		require.Equal(t, "uid-b", record.UID)
		stored, err := record.Encode()
		require.NoError(t, err)
		requireStoredAs := func(text string) {
			again, err := ParseRecord(text, "uid-b")
			require.NoError(t, err)
			restored, err := again.Encode()
			require.NoError(t, err)
			require.Equal(t, settled(t, stored), settled(t, restored))
		}
		requireStoredAs(stored)
		requireStoredAs(strings.ReplaceAll(text, "\n", "\r\n"))

		closed := Record{Version: 1, UID: "uid-b", Served: []Trigger{Deletion}}
		over, err := closed.EncodeOver(text)
		require.NoError(t, err)
		again, err := ParseRecord(over, "uid-b")
		require.NoError(t, err)
		require.Equal(t, settled(t, `{"version":1,"uid":"uid-b","served":["deletion"]}`), settled(t, over), "%s becomes %+v", over, again)

		copied, err := ParseRecord(stored, "uid-c")
		require.NoError(t, err)
		require.Equal(t, Record{Version: 1, UID: "uid-c", Released: copied.Released, LastReboot: copied.LastReboot}, copied, "a copy gives rights over another VM")
	})
}

// settled drops the parts of a record that hold only empty lists, as its second writing does.
func settled(t *testing.T, text string) string {
	record, err := ParseRecord(text, "uid-b")
	require.NoError(t, err)
	text, err = record.Encode()
	require.NoError(t, err)
	return text
}

func addForeignText(f *testing.F) {
	for _, text := range []string{
		"", "plain", "a\r\nb\x1b[2J\u009b\u202e\u2028", "\x9b2J", strings.Repeat("\xff", 200), strings.Repeat("é", 200), strings.Repeat(".", 1000),
		"[a](https://example.com) WWW.example.com <b> &amp;", "`a|b` `` `c`*d*`e", "\\`a`", "`a``*b*`", "` `*a*` `",
	} {
		f.Add(text)
	}
}

func FuzzTextCannotControlATerminal(f *testing.F) {
	addForeignText(f)
	f.Fuzz(func(t *testing.T, text string) {
		line := OneLine(text)
		require.True(t, utf8.ValidString(line))
		require.False(t, strings.ContainsFunc(line, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }))
		require.Equal(t, line, OneLine(line))
		require.Equal(t, line, OneLine(strings.ReplaceAll(text, "\n", "\r\n")))
		require.True(t, utf8.ValidString(Clip(line, 7)) && len(Clip(line, 7)) <= 7+len("…"))

		lines := wrap(text, 20)
		for _, line := range lines {
			require.True(t, len(line) <= 20 && utf8.ValidString(line), line)
		}
		require.Equal(t, strings.ReplaceAll(line, " ", ""), strings.ReplaceAll(strings.Join(lines, ""), " ", ""))
	})
}

// It reads the result by CommonMark's rules for escapes and code spans, which come before all other markup.
func FuzzMarkdownShowsTextAsItIs(f *testing.F) {
	addForeignText(f)
	f.Fuzz(func(t *testing.T, text string) {
		var shown strings.Builder
		for rest, plain := Markdown(text), ""; rest != ""; {
			taken := rest[:1]
			switch taken {
			case `\`:
				require.Regexp(t, `^[[:punct:]]`, rest[1:], "the backslash escapes nothing")
				rest, taken, plain = rest[1:], rest[1:2], ""
			case "`":
				taken, plain = codeSpan(rest), ""
				require.NotEmpty(t, taken, "the code never ends: %s", rest)
				require.NotContains(t, taken, "|", "it would end a table's cell")
			default:
				plain = plain[max(len(plain)-3, 0):] + taken
				require.False(t, strings.ContainsAny(taken, "*_[]<>|&~!:\n") || strings.EqualFold(plain, "www."), "markup at %q", rest)
			}
			shown.WriteString(taken)
			rest = rest[len(taken):]
		}
		require.Equal(t, OneLine(text), shown.String())
	})
}

// codeSpan returns the start of text, up to the next run of as many backticks as it begins with, or "".
func codeSpan(text string) string {
	run := func(at int) int { return len(text[at:]) - len(strings.TrimLeft(text[at:], "`")) }
	for at := run(0); at < len(text); at += max(run(at), 1) {
		if run(at) == run(0) {
			return text[:at+run(0)]
		}
	}
	return ""
}
