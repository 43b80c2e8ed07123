package teardown

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

const namesShown = 5

// Some formats a list of names. The list is sorted and capped, so that a message neither churns nor grows.
func Some(names []string) string {
	sorted := slices.Compact(slices.Sorted(slices.Values(names)))
	if len(sorted) <= namesShown {
		return strings.Join(sorted, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(sorted[:namesShown], ", "), len(sorted)-namesShown)
}

// Count formats a number with a noun whose plural ends in s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Clip cuts text that came from outside to a length that suits a message.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// OneLine keeps text that came from outside from breaking a line or sending control codes to a terminal.
func OneLine(text string) string {
	// A stray byte can be a control code to a terminal.
	text = strings.ToValidUTF8(text, "\uFFFD")
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) }), " ")
}

// Markdown keeps text from becoming markup or a link, anywhere but at the start of a line. What is between
// backticks stays code, in which nothing is markup.
func Markdown(text string) string {
	var out strings.Builder
	parts := strings.Split(OneLine(text), "`")
	for i, part := range parts {
		opened, closed := i%2 == 1, i+1 < len(parts)
		// A table splits its cells before it looks for code.
		if opened && closed && strings.TrimSpace(part) != "" && !strings.ContainsAny(part, `|\`) {
			out.WriteString("`" + part + "`")
			continue
		}
		if opened {
			part = "`" + part
			if closed {
				part += "`"
			}
		}
		for at, r := range part {
			if strings.ContainsRune("\\`*_[]<>|&~#!$^{}:", r) || r == '.' && strings.EqualFold(part[max(at-3, 0):at], "www") {
				out.WriteByte('\\')
			}
			out.WriteRune(r)
		}
	}
	return out.String()
}

// wrap breaks text into lines of at most width bytes. It keeps what is between backticks on one line, if that fits.
func wrap(text string, width int) []string {
	var lines []string
	for text = OneLine(text); len(text) > width; {
		cut := strings.LastIndexByte(text[:width+1], ' ')
		if head := text[:max(cut, 0)]; strings.Count(head, "`")%2 == 1 {
			if before := strings.LastIndexByte(head[:strings.LastIndexByte(head, '`')], ' '); before > 0 {
				cut = before
			}
		}
		if cut <= 0 {
			cut = len(strings.ToValidUTF8(text[:width], ""))
		}
		lines, text = append(lines, text[:cut]), strings.TrimSpace(text[cut:])
	}
	return append(lines, text)
}
