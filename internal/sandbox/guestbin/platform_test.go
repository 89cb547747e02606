package guestbin

import "testing"

func TestPlatformsAreSpelledAsImagesSpellThem(t *testing.T) {
	for given, want := range map[string]string{
		"arm64": "linux/arm64", "Linux/x86_64": "linux/amd64", "linux/aarch64/v8": "linux/arm64/v8",
		"linux/arm/v7": "", "windows/amd64": "", "linux/": "",
	} {
		if got, _, err := ParsePlatform(given); got != want || (err != nil) != (want == "") {
			t.Errorf("%q became %q, %v; want %q", given, got, err, want)
		}
	}
}
