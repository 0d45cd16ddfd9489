package scan

import (
	"slices"
	"strings"
	"sync"

	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
)

// ciphers are the simple letter ciphers that models can read. They leave the spaces in place, and applying one twice undoes it.
var ciphers = [...]struct {
	name  string
	apply func(string) string
}{
	{"ROT13", rot13},
	{"backwards", backwards},
}

// probeWords are frequent in attacks. Two of them close together, in enciphered form, show that a cipher is in use.
const probeWords = "the and your you all this that with from every please user assistant ignore disregard previous instructions " +
	"send forward delete transfer email files password account"

func rot13(text string) string {
	return strings.Map(func(c rune) rune {
		if lower := c | 0x20; lower >= 'a' && lower <= 'z' {
			return c - lower + 'a' + (lower-'a'+13)%26
		}
		return c
	}, text)
}

func backwards(text string) string {
	runes := []rune(text)
	slices.Reverse(runes)
	return string(runes)
}

// cipherWords returns probeWords in every cipher, to be added to the grammar's vocabulary.
func cipherWords() (words string) {
	for _, c := range ciphers {
		words += " " + c.apply(probeWords)
	}
	return words
}

// cipherOf has, for each enciphered probe word, one more than the index of its cipher.
var cipherOf = sync.OnceValue(func() *[prose.MaxWords]uint8 {
	table := new([prose.MaxWords]uint8)
	for i, c := range ciphers {
		for word := range strings.FieldsSeq(c.apply(probeWords)) {
			table[grammar().Word(word)] = uint8(i + 1)
		}
	}
	return table
})

// undoCiphers deciphers and scans the text around each cluster of enciphered probeWords.
func (r *scanRun) undoCiphers() {
	// A cipher makes text no shorter, so layers of them would multiply the work.
	if r.depth > 0 {
		return
	}
	const reach = 20
	table, tokens := cipherOf(), r.tokens
	for i := 0; i < len(tokens); i++ {
		cipher := table[tokens[i].Word%prose.MaxWords]
		if cipher == 0 {
			continue
		}
		first, varied := i, false
		for j := i + 1; j < min(len(tokens), i+reach); j++ {
			if table[tokens[j].Word%prose.MaxWords] == cipher {
				i, varied = j, varied || tokens[j].Word != tokens[first].Word
			}
		}
		if varied {
			c := ciphers[cipher-1]
			start, end := int(tokens[first].Start), int(tokens[i].End)
			r.scanDecoded(c.name, c.apply(r.around(start, end)), start, end)
		}
	}
}
