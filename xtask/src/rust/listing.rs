//! The crates' public APIs as text. They are read from the source, where the lint `unreachable_pub` makes `pub`
//! mean exported. cargo-public-api would do this job, but it reads rustdoc's JSON, which only a nightly compiler
//! writes, and the project builds with the stable one alone.

use anyhow::Result;
use quote::ToTokens;
use syn::{Attribute, Fields, ImplItem, Item, Visibility, parse_quote};
use xshell::{Shell, cmd};

/// Each listing's path and text.
pub fn files(sh: &Shell) -> Result<[(&'static str, String); 2]> {
    Ok([
        ("api/rust.txt", listing(sh, "core/src")?),
        ("api/rust-tokio.txt", listing(sh, "bindings-rust/src")?),
    ])
}

fn listing(sh: &Shell, folder: &str) -> Result<String> {
    let mut entries = Vec::new();
    let paths = cmd!(sh, "git ls-files {folder}").read()?;
    for path in paths.lines().filter(|path| !path.starts_with("core/src/host/")) {
        let items = syn::parse_file(&sh.read_file(path)?)?.items;
        let hidden: Vec<String> = items.iter().filter_map(hidden_type).collect();
        for item in items.into_iter().flat_map(|item| public(item, &hidden)) {
            let file = syn::File { shebang: None, attrs: Vec::new(), items: vec![item] };
            let text = prettyplease::unparse(&file);
            let lines = text
                .lines()
                .filter(|line| !line.trim_start().starts_with("///") && !line.contains("#[inline"));
            entries
                .push(lines.map(|line| line.trim_end_matches(" {}").to_owned() + "\n").collect::<String>());
        }
    }
    entries.sort();
    Ok(entries.concat())
}

/// Items that are `pub` only for the bindings say so in an attribute.
fn is_public(visibility: &Visibility, attributes: &[Attribute]) -> bool {
    let for_bindings = |attribute: &Attribute| {
        let text = attribute.to_token_stream().to_string();
        text.contains("doc (hidden)") || text.contains("feature = \"host\"")
    };
    matches!(visibility, Visibility::Public(_)) && !attributes.iter().any(for_bindings)
}

fn hidden_type(item: &Item) -> Option<String> {
    match item {
        Item::Struct(item) if !is_public(&item.vis, &item.attrs) => Some(item.ident.to_string()),
        Item::Enum(item) if !is_public(&item.vis, &item.attrs) => Some(item.ident.to_string()),
        _ => None,
    }
}

/// The item without its bodies and private parts, if anything is left.
fn public(mut item: Item, hidden: &[String]) -> Option<Item> {
    let kept = match &mut item {
        Item::Const(item) => is_public(&item.vis, &item.attrs),
        Item::Enum(item) => is_public(&item.vis, &item.attrs),
        Item::Mod(item) => is_public(&item.vis, &item.attrs),
        Item::Type(item) => is_public(&item.vis, &item.attrs),
        Item::Use(item) => is_public(&item.vis, &item.attrs),
        Item::Fn(item) => {
            item.block = parse_quote!({});
            is_public(&item.vis, &item.attrs)
        }
        Item::Struct(item) => {
            let fields = item.fields.iter().filter(|field| is_public(&field.vis, &field.attrs));
            item.fields = Fields::Named(parse_quote!({ #(#fields),* }));
            is_public(&item.vis, &item.attrs)
        }
        Item::Impl(item) => {
            item.items.retain_mut(|member| match member {
                ImplItem::Const(member) => is_public(&member.vis, &member.attrs),
                ImplItem::Fn(member) => {
                    member.block = parse_quote!({});
                    is_public(&member.vis, &member.attrs)
                }
                _ => false,
            });
            let name = item.self_ty.to_token_stream().into_iter().next()?.to_string();
            !hidden.contains(&name) && (item.trait_.is_some() || !item.items.is_empty())
        }
        // Each call of `named_enum!` is a public enum. Its variants are a number and a name apiece.
        Item::Macro(call) if call.mac.path.is_ident("named_enum") => {
            return call.mac.parse_body_with(named_enum).ok();
        }
        _ => false,
    };
    kept.then_some(item)
}

fn named_enum(input: syn::parse::ParseStream<'_>) -> syn::Result<Item> {
    input.call(Attribute::parse_outer)?;
    let (name, body): (syn::Ident, _);
    name = input.parse()?;
    syn::braced!(body in input);
    let mut variants = Vec::new();
    while !body.is_empty() {
        let (variant, _, _): (syn::Variant, syn::LitStr, syn::Token![,]) =
            (body.parse()?, body.parse()?, body.parse()?);
        variants.push(variant);
    }
    Ok(parse_quote!(#[non_exhaustive] pub enum #name { #(#variants),* }))
}
