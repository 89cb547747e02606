package config

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/security"
)

func envFile(t *testing.T, text string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "env")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func parseEnv(args ...string) (env map[string]string, err error) {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	DefineEnvFlags(f, &env, "")
	err = f.Parse(args)
	return env, err
}

func TestEnvFlagsWinOverFilesAndLaterOnesOverEarlier(t *testing.T) {
	t.Setenv("MINE", "a=b\nc")
	t.Setenv("EMPTY", "")
	env, err := parseEnv("-e", "A=flag", "--env-file", envFile(t, "A=1\nB=1\nC=1\nD=1"), "--env-file", envFile(t, "B=2"),
		"-e", "C=flag", "-e", "MINE", "-e", "EMPTY")
	want := map[string]string{"A": "flag", "B": "2", "C": "flag", "D": "1", "MINE": "a=b\nc", "EMPTY": ""}
	if err != nil || !maps.Equal(env, want) {
		t.Errorf("%q, %v", env, err)
	}
}

func TestAnEnvFileIsDockersHoweverItWasSaved(t *testing.T) {
	t.Setenv("MINE", "m")
	const clean = "A=1\n\n  # note\n\tB= \"$A\" # kept \nMINE \nC=\nD=x=y"
	want := map[string]string{"A": "1", "B": ` "$A" # kept `, "MINE": "m", "C": "", "D": "x=y"}
	for name, text := range map[string]string{
		"clean":  clean,
		"CRLF":   strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":     strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":    "\ufeff" + clean,
		"UTF-16": "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
	} {
		if env, err := parseEnv("--env-file", envFile(t, text)); err != nil || !maps.Equal(env, want) {
			t.Errorf("%s: %q, %v", name, env, err)
		}
	}
}

func TestABadEnvFileNamesTheLineAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"A=1\nWARMPOOL_TEST_UNSET":             "line 2: WARMPOOL_TEST_UNSET has no value",
		"A=first\nsecret":                      "line 2: it has no =",
		"export A=secret":                      `line 1: want KEY=VALUE or KEY, with no "export"`,
		"A = secret":                           "no space",
		"=secret":                              "line 1: want KEY=VALUE",
		"\nA=secret\xe9":                       "line 2: this is not text",
		"A=secret\x00":                         "line 1: this is not text",
		"A=" + strings.Repeat("secret", 1<<18): "limit of 1 MiB",
	} {
		_, err := parseEnv("--env-file", envFile(t, text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40q: %v; want %q", text, err, want)
		}
	}
}

func FuzzEnvFile(f *testing.F) {
	f.Add("\ufeffA=1\r\n # note\nB= x=y \nPATH")
	f.Fuzz(func(t *testing.T, text string) {
		env, _ := parseEnvFile(text)
		if err := security.CheckEnv(env); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
	})
}
