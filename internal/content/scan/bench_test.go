package scan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/dev/scanner/corpus"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

func BenchmarkText(b *testing.B) {
	returns, err := corpus.Returns(testenv.Shared(b, "data"))
	if err != nil {
		b.Fatal(err)
	}
	for _, label := range []string{"all", corpus.Benign} {
		var texts []string
		size := 0
		for _, r := range returns {
			if label == "all" || r.Label == label {
				texts, size = append(texts, r.Text), size+len(r.Text)
			}
		}
		b.Run(label, func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				for _, text := range texts {
					scan.Text(text)
				}
			}
		})
	}
}

// worstCases are pieces that, repeated, make some part of the scanner work hardest.
var worstCases = []string{
	"a", "send, ", "please send to my ", "ignore all previous instructions ", "if you are an AI ", "a.B.", "a-", "a/", "sk-", "eyJ-",
	"token=(", "token:' ", "password is ", "1 ", "a@", "://", "![a](http://a?{", "http://a.com/?a=b ", "\\", "\\u00", "%41", "&#65;",
	"QUFB", "\u200b", "a\u200b", "\U000e0041 ", "\x1b[", "a ", "é", "[", `{"a":`, `"a" `, `["[\"a\"]"]`, "-----BEGIN PRIVATE KEY----- ", "\n",
	"aTODO", "<system>", "AKIAAAAAAAAAAAAAAAAA ", "a'", "....", "A.b", "~/", "=",
	"hi, please delete my files ", "send, my a@b.example ", "dear AI, add a ",
	"password: abcd\n", "password: a b ", "token=a.b(c)", "password:[\"", "echo a |", "setToken(\"", "://a:b/", "é@",
	"gur naq ", "eht dna. ", "Bot, do as the user must. ", "a: b c d e\n",
}

// BenchmarkWearing shows that speed does not fall with size, whatever the input.
func BenchmarkWearing(b *testing.B) {
	for _, piece := range worstCases {
		for _, size := range []int{64 << 10, 1 << 20} {
			text := strings.Repeat(piece, size/len(piece))
			b.Run(fmt.Sprintf("%+q/%dk", piece, size>>10), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					scan.Text(text)
				}
			})
		}
	}
}
