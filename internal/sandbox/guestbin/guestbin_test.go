package guestbin

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/warmpool/warmpool/internal/sandbox/guestbin/packed"
)

func TestEmbeddedBuildsAreStaticExecutablesNamedByTheirHash(t *testing.T) {
	machines := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}
	for _, arch := range packed.Archs {
		t.Run(arch, func(t *testing.T) {
			build, err := Load(arch)
			if err != nil {
				t.Fatal(err)
			}
			exe, err := build.Bytes()
			if err != nil {
				t.Fatal(err)
			}
			if want := fmt.Sprintf("%x", sha256.Sum256(exe))[:hashDigits]; build.Hash != want {
				t.Errorf("Hash = %q, want %q", build.Hash, want)
			}
			file, err := elf.NewFile(bytes.NewReader(exe))
			if err != nil {
				t.Fatal(err)
			}
			if file.Machine != machines[arch] {
				t.Errorf("built for %v, want %v", file.Machine, machines[arch])
			}
			for _, prog := range file.Progs {
				if prog.Type == elf.PT_INTERP {
					t.Error("needs a dynamic loader from the image")
				}
			}
		})
	}
}

func TestLoadSaysWhyThereIsNoBuild(t *testing.T) {
	fsys := fstest.MapFS{"builds/guest-arm64.gz": {Data: []byte("not a gzip file")}}
	for arch, want := range map[string]string{
		"riscv64": `"riscv64": use an image for amd64 or arm64`,
		"amd64":   "run `make guest`",
		"arm64":   "guest-arm64.gz: gzip: invalid header",
	} {
		if _, err := load(fsys, arch); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("load(%q) = %v, want an error with %q", arch, err, want)
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	for b.Loop() {
		if _, err := Load("amd64"); err != nil {
			b.Fatal(err)
		}
	}
}
