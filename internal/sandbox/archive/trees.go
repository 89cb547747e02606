package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
)

// Tree is a folder that has a name in an archive of several.
type Tree struct {
	Name, Dir string
	// Skip is as in [Options], relative to Dir.
	Skip func(rel string) bool
}

// PackTrees is like [Pack], with each tree's contents under its name. It leaves
// out special files, and reads what its owner has made unreadable: such a file
// has another mode for as long as that takes. A file that shrinks meanwhile is
// padded with zeros, so that it does not cost the save of all others.
func PackTrees(w io.Writer, trees []Tree) error {
	out := bufio.NewWriterSize(sink{w}, bufferSize)
	p := &packer{tar: tar.NewWriter(out), buf: make([]byte, bufferSize), saving: true}
	for _, tree := range trees {
		p.links = map[inode]string{}
		p.Options = Options{SkipSpecial: true, Skip: func(rel string) bool {
			return tree.Skip != nil && tree.Skip(strings.TrimPrefix(rel, tree.Name+"/"))
		}}
		if err := p.packTree(tree); err != nil {
			return err
		}
	}
	return p.fail("", cmp.Or(p.tar.Close(), out.Flush()))
}

func (p *packer) packTree(tree Tree) error {
	root, err := openTop(tree.Dir)
	if err != nil {
		return p.fail(tree.Name, err)
	}
	defer root.Close()
	if err := p.writeHeader(&tar.Header{Typeflag: tar.TypeDir, Name: tree.Name + "/", Mode: 0o755}); err != nil {
		return p.fail(tree.Name, err)
	}
	return p.packChildren(root, tree.Name)
}

// unlockEntry gives the owner the permissions that packing name needs. It
// returns the mode to put back, if it changed one.
func unlockEntry(parent *os.Root, name string) (mode fs.FileMode, changed bool) {
	info, err := parent.Lstat(name)
	if err != nil {
		return 0, false
	}
	needs := map[fs.FileMode]fs.FileMode{0: 0o400, fs.ModeDir: 0o500}[info.Mode().Type()]
	return info.Mode(), info.Mode()&needs != needs && parent.Chmod(name, info.Mode()|needs) == nil
}

// UnpackTrees is like [Unpack], for an archive from [PackTrees]. It calls open
// with the name of each tree as it comes to it.
func UnpackTrees(r io.Reader, open func(name string) (Tree, error)) error {
	entries := tar.NewReader(source{bufio.NewReaderSize(r, bufferSize)})
	hdr, err := entries.Next()
	for err == nil {
		name, _, _ := strings.Cut(hdr.Name, "/")
		var tree Tree
		if tree, err = open(name); err != nil {
			return err
		}
		// The tree ends at the first header of another, which stays in hdr.
		next := func() (*tar.Header, error) {
			if hdr, err = entries.Next(); err != nil {
				return nil, err
			}
			rel, inside := strings.CutPrefix(hdr.Name, name+"/")
			if !inside {
				return nil, io.EOF
			}
			if hdr.Name = rel; hdr.Typeflag == tar.TypeLink {
				hdr.Linkname = strings.TrimPrefix(hdr.Linkname, name+"/")
			}
			return hdr, nil
		}
		if err := unpack(tree.Dir, entries, next, Options{Skip: tree.Skip}); err != nil {
			return err
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
