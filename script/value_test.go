package script

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"testing"
)

func TestANumberPassesOnlyIfTheLanguageHoldsIt(t *testing.T) {
	for numbers, want := range map[string][2]bool{
		"0 -0 2.0 0.1 -9007199254740991 1e18 6.02E+23 5e-324 0e999 0.10000000000000001 0.10000000000000000555 1.500000000000000000000": {true, true},
		"9007199254740992 -9007199254740993 1234567890123456789 123456789012345678901234567890":                                        {false, true},
		"1e400 -1e400 1e-400 9007199254740993.0 1234567890123456789.0 1.234567890123456789e18 3.14159265358979323846":                  {false, false},
	} {
		for number := range strings.FieldsSeq(numbers) {
			for i, language := range []Language{JavaScript, Python} {
				s := Script{Language: language, MaxMessage: -1}
				err := s.checkValue("it", json.RawMessage(`{"1e400":["1e400",`+number+`]}`))
				if (err == nil) != want[i] || err != nil && !strings.Contains(err.Error(), number+` at "/1e400/1"`) {
					t.Errorf("%s in %s: got %v", number, language, err)
				}
			}
		}
	}
}

func FuzzEveryPrintedFloatPasses(f *testing.F) {
	for _, seed := range []float64{0.1, -1e23, 1 << 62, math.MaxFloat64, math.SmallestNonzeroFloat64, 0x1p-44} {
		f.Add(seed, uint8(3))
	}
	f.Fuzz(func(t *testing.T, x float64, more uint8) {
		if math.IsNaN(x) || math.IsInf(x, 0) {
			return
		}
		for _, precision := range []int{-1, floatDigits - 1 + int(more)} {
			if number := strconv.FormatFloat(x, 'e', precision, 64); !JavaScript.holds(number) {
				t.Errorf("%s was refused", number)
			}
		}
	})
}
