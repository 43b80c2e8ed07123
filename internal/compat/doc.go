// Package compat has the tests that keep what a release stores, sends or offers from breaking.
//
// Each test describes today's product as a set of facts, and fails if one in its list under testdata is missing.
// So adding is free, and removing or renaming is not. The lists name nothing internal, so Go names, files and
// internal packages may change. When a version is released, add its facts to the lists:
//
//	go test ./internal/compat -pin
//
// That never removes a line.
package compat
