//! The rates between all pairs of ranks, as an SVG picture.

use std::error::Error;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::report::{Report, gigabits};

/// The top left corner of the matrix, and its side.
const CORNER: (i32, i32) = (70, 50);
const SIDE: i32 = 480;
/// Up to this many ranks, each cell has room for its figure.
const MOST_WITH_FIGURES: usize = 10;

/// From nearly white at 0 to dark blue at 1, so that a slow pair is a pale spot.
fn shade(share: f64) -> RGBColor {
    let mix = |pale: f64, dark: f64| (pale + (dark - pale) * share) as u8;
    RGBColor(mix(240.0, 8.0), mix(246.0, 69.0), mix(255.0, 148.0))
}

fn font(size: i32, across: HPos) -> TextStyle<'static> {
    TextStyle::from(("sans-serif", size)).pos(Pos::new(across, VPos::Center))
}

pub fn draw(report: &Report) -> Result<String, Box<dyn Error>> {
    let (ranks, (left, top)) = (report.hosts.len(), CORNER);
    let fastest = report.pairs.iter().map(|pair| pair.bytes_per_s).fold(0.0, f64::max);
    let edge = |rank: usize| (rank as f64 * f64::from(SIDE) / ranks as f64) as i32;
    let middle = |rank: usize| (edge(rank) + edge(rank + 1)) / 2;
    let (centred, mut svg) = (font(15, HPos::Center), String::new());
    {
        let area = SVGBackend::with_string(&mut svg, (660, 590)).into_drawing_area();
        area.fill(&WHITE)?;
        area.draw_text(&report.headline(), &font(20, HPos::Center), (left + SIDE / 2, 24))?;
        // Grey stays on the diagonal, where nothing is measured.
        let whole = [CORNER, (left + SIDE, top + SIDE)];
        area.draw(&Rectangle::new(whole, RGBColor(200, 200, 200).filled()))?;
        for pair in &report.pairs {
            let corner = |more| (left + edge(pair.to + more), top + edge(pair.from + more));
            let share = pair.bytes_per_s / fastest;
            area.draw(&Rectangle::new([corner(0), corner(1)], shade(share).filled()))?;
            if ranks <= MOST_WITH_FIGURES {
                let ink = centred.color(if share > 0.55 { &WHITE } else { &BLACK });
                let place = (left + middle(pair.to), top + middle(pair.from));
                area.draw_text(&gigabits(pair.bytes_per_s), &ink, place)?;
            }
        }
        for rank in (0..ranks).step_by(ranks.div_ceil(16)) {
            let label = rank.to_string();
            area.draw_text(&label, &centred, (left + middle(rank), top + SIDE + 14))?;
            area.draw_text(&label, &font(15, HPos::Right), (left - 8, top + middle(rank)))?;
        }
        area.draw_text("to rank", &centred, (left + SIDE / 2, top + SIDE + 38))?;
        let upright = centred.transform(FontTransform::Rotate270);
        area.draw_text("from rank", &upright, (22, top + SIDE / 2))?;

        let scale = left + SIDE + 24;
        for y in (0..SIDE).step_by(8) {
            let colour = shade(1.0 - f64::from(y) / f64::from(SIDE)).filled();
            area.draw(&Rectangle::new([(scale, top + y), (scale + 18, top + y + 8)], colour))?;
        }
        let middle = gigabits(fastest / 2.0);
        for (label, y) in [(gigabits(fastest), 0), (middle, SIDE / 2), ("0".into(), SIDE)] {
            area.draw_text(&label, &font(15, HPos::Left), (scale + 24, top + y))?;
        }
        area.draw_text("Gb/s", &font(15, HPos::Left), (scale, top - 18))?;
        area.present()?;
    }
    Ok(svg)
}
